"""A recorded call, loaded on a device. All but the tensors and the stream is bound once."""

from collections.abc import Mapping, Sequence
from ctypes import addressof, byref, c_size_t, c_ubyte, c_uint64, c_void_p, memmove
from typing import Any

from cktune.hip.run.drivers import Driver
from cktune.hip.run.recording import WORD, Fill, Step

_ALIGNMENT = 64  # of a kernel's arguments, which a lowered kernel reads in place


class Replay:
    """Safe to use from several threads. `run` neither allocates nor waits, so a graph can capture
    it: a driver copies a kernel's arguments before its launch returns."""

    def __init__(self, driver: Driver, steps: Sequence[Step], code: Mapping[str, bytes]) -> None:
        self._driver, self._lock, self._stream = driver, driver.lock(), c_void_p()
        self._current = type(driver.own)()
        self._to_current = byref(self._current)
        self._patches: list[tuple[Any, int, int, int]] = []
        self._calls: list[tuple[Any, tuple[object, ...]]] = []
        with self._lock, driver.current():
            for step in steps:
                self._bind(step, code)

    def _bind(self, step: Step, code: Mapping[str, bytes]) -> None:
        words = (c_uint64 * ((len(step.data) + 2 * _ALIGNMENT) // WORD))()
        skipped = -addressof(words) % _ALIGNMENT
        start, first = addressof(words) + skipped, skipped // WORD
        memmove(start, step.data, len(step.data))
        self._patches += [(words, first + x.index, x.tensor, x.offset) for x in step.addresses]
        if isinstance(step, Fill):
            filling = c_void_p.from_buffer(words, skipped), c_ubyte(step.byte), c_size_t(step.size)
            self._calls.append((self._driver.fill, (*filling, self._stream)))
            return
        function, grid, lds_bytes = self._driver.load(step, code[step.code])
        arguments = (c_void_p * len(step.offsets))(*(start + offset for offset in step.offsets))
        launch = function, *grid, step.threads, 1, 1, lds_bytes, self._stream, arguments, None
        self._calls.append((self._driver.launch, launch))

    def run(self, stream: int, *tensors: int) -> None:
        """`tensors` are addresses, in the order of `recording.TENSORS`."""
        driver = self._driver
        with self._lock:
            self._stream.value = stream
            for words, index, tensor, offset in self._patches:
                words[index] = tensors[tensor] + offset
            driver.get_current(self._to_current)
            if self._current.value == driver.own.value:
                self._launch()
            else:  # another GPU, or a thread that has not used one yet
                with driver.current():
                    self._launch()

    def _launch(self) -> None:
        for function, arguments in self._calls:
            if status := function(*arguments):
                self._driver.check(status)
