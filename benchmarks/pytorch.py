"""`cktune.torch` on a GPU: ResNet-18 in fp16, or with --smoke one tiny model. Each step prints its
result, whatever became of the steps before it.

    python benchmarks/pytorch.py --smoke
    python benchmarks/pytorch.py    # on NVIDIA, the estimate ranks, and there is no final
    python benchmarks/pytorch.py --backend cuda --budget 90s    # NVIDIA's times rank
"""

import argparse
import random
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cached_property, partial
from itertools import pairwise, starmap
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import cktune.torch
from cktune.torch import ops

_SMALL_TILE = {"MPerBlock": 32, "NPerBlock": 32, "KPerBlock": 32}  # quick to build
# What a channels-last convolution leaves out: a memset, several kernels with a workspace, and
# backward data.
_EXTRAS = {
    "split-K": (
        nn.Linear(256, 32, bias=False),
        (32, 256),
        {"family": "xdl-v3", "pins": _SMALL_TILE | {"KBatch": 2, "BlkGemmPipelineVer": "v1"}},
    ),
    "channels first": (nn.Conv2d(8, 16, 3, padding=1), (2, 8, 4, 4), {}),
    "transposed": (nn.ConvTranspose2d(8, 16, 4, 2, 1), (2, 8, 4, 4), {}),
}
_TOLERANCE = 0.01  # of the largest output


class Ops(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(str(func))
        return func(*args, **kwargs or {})


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = normalized_conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = normalized_conv(outputs, outputs, 3, 1)
        self.skip = normalized_conv(inputs, outputs, 1, stride) if stride > 1 else None

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(x if self.skip is None else self.skip(x)).relu_()


def normalized_conv(inputs, outputs, size, stride):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = *normalized_conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    blocks = nn.Sequential(*starmap(Residual, pairwise(widths)))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    return nn.Sequential(nn.Sequential(*stem), blocks, *head)


class Run:
    def __init__(self, arguments, folder):
        self.device, self.folder, self.arguments = torch.device(arguments.device), folder, arguments
        names = ("arch", "backend", "trials", "stock", "budget")
        self.options = {name: getattr(arguments, name) for name in names}
        self.options["db"] = arguments.db or folder / "results.db"
        if arguments.smoke:
            self.options |= {"trials": 1, "stock": 0, "pins": _SMALL_TILE, "family": "xdl"}
            model, shape = nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU()), (2, 8, 6, 6)
        else:
            model, shape = resnet18(), (arguments.batch, 3, 224, 224)
        form = {"device": self.device, "dtype": torch.half, "memory_format": torch.channels_last}
        self.model, self.image = model.eval().to(**form), torch.randn(shape).to(**form)
        self.other = torch.randn_like(self.image)
        self.fast = None

    def match(self, output, expected=None):
        expected = self.expected if expected is None else expected
        error = ((output - expected).abs().max() / expected.abs().max()).item()
        assert error < _TOLERANCE, f"off by {error:.2g} of the largest output"
        return f"off by {error:.1e} of the largest output"

    @cached_property
    def expected(self):
        return self.model(self.other)

    def wait(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def times_us(self, *runs, calls=1, rounds=50, on_the_host=False, shuffled=True):
        """Medians of turns in random order. `on_the_host` leaves out the wait for the GPU."""
        samples = [[] for _ in runs]
        for _ in range(rounds if self.device.type == "cuda" else 1):
            turns = list(zip(runs, samples, strict=True))
            for run, own in random.sample(turns, len(turns)) if shuffled else turns:
                self.wait()
                started = time.perf_counter()
                for _ in range(calls):
                    run()
                if not on_the_host:
                    self.wait()
                own.append((time.perf_counter() - started) / calls * 1e6)
        return [median(own) for own in samples]

    def optimize(self):
        self.fast = cktune.torch.optimize(self.model, self.image, force=True, **self.options)
        return "done"

    def forced(self):
        with Ops() as seen:
            output = self.fast(self.other)
        ours = seen.names.count("cktune.conv.default")
        convolutions = sum(isinstance(each, nn.Conv2d) for each in self.model.modules())
        said = f"{ours} of {convolutions} convolutions on CK, {self.match(output)}"
        assert ours == convolutions, said
        return said

    def overhead(self):
        """The host's time for one call, in bursts that are too short to fill the GPU's queue."""
        model, x, fast = self.model, self.image, self.fast
        if not self.arguments.smoke:
            model, fast = model[1][-1].conv2, fast[1][-1].conv2
            x = x.new_zeros(len(x), 7, 7, 512).permute(0, 3, 1, 2)
        layer = next(each for each in model.modules() if isinstance(each, nn.Conv2d))
        weight, bias = layer.weight, layer.bias
        site = next(each._cktune for each in fast.modules() if "_cktune" in vars(each))
        site = getattr(site, "sites", [site])[0]
        ((call, name),) = site.kernels
        loaded, output, identity = ops.LOADED[name], fast(x), nn.Identity()
        addresses = [0 if t is None else t.data_ptr() for t in (x, weight, bias, output, output)]
        runs = {
            "PyTorch's module": lambda: model(x),
            "bare conv2d": lambda: functional.conv2d(x, weight, bias, 1, 1),
            "our module": lambda: fast(x),
            "- of it, the site": lambda: site.run(x, weight, bias, call.options),
            "- - of it, the allocation and the launch": lambda: loaded.run(x, weight, bias),
            "- - - of it, the launch": lambda: loaded.replay.run(0, *addresses),
            "our op, through the dispatcher": lambda: ops.OPS["conv2d"](x, weight, bias, name),
            "an empty module": lambda: identity(x),
        }
        times = dict(
            zip(runs, self.times_us(*runs.values(), calls=50, on_the_host=True), strict=True)
        )
        said = "".join(f"\n{us:7.1f} us  {what}" for what, us in times.items())
        assert times["our module"] <= times["bare conv2d"] or self.device.type == "cpu", said
        return said

    def side_stream(self):
        """The input arrives late on that stream, so a launch on any other would read zeros."""
        stream, image = torch.cuda.Stream(), torch.zeros_like(self.image)
        with torch.cuda.stream(stream):
            self.fast(image)  # the stream's first allocations could wait for the GPU
            self.wait()
            torch.cuda._sleep(10**8)
            output = self.fast(image.copy_(self.other))
        stream.synchronize()
        return self.match(output)

    def captured(self, model):
        graph, image = torch.cuda.CUDAGraph(), self.image.clone()
        model(image)
        with torch.cuda.graph(graph):
            output = model(image)
        return graph, image, output

    def graph(self):
        graph, image, output = self.captured(self.fast)
        self.fast(self.image)  # a later launch must not change the graph's arguments
        image.copy_(self.other)
        graph.replay()
        said, plain = self.match(output), self.captured(self.model)
        ours, theirs = self.times_us(graph.replay, plain[0].replay)
        return f"{said}; a replay takes {ours:.0f} us with force, and {theirs:.0f} us before"

    def threads(self):
        """A new thread has no CUDA context yet."""
        with ThreadPoolExecutor(4) as pool:
            outputs = list(pool.map(torch.no_grad()(self.fast), [self.image, self.other] * 4))
        return self.match(torch.stack(outputs[1::2]))

    def saved(self):
        cktune.torch.save(self.fast, file := self.folder / "model.cktune")
        loaded = cktune.torch.load(self.model, file)
        with Ops() as seen:
            output = loaded(self.other)
        assert "cktune.conv.default" in seen.names
        return f"{file.stat().st_size / 1e3:.0f} kB, {self.match(output)}"

    def compiled(self):
        compiled = torch.compile(self.fast, backend=self.arguments.compiler, fullgraph=True)
        compiled(self.image)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            output = compiled(self.other)
        names = [event.name for event in profile.events()]
        assert "cktune::conv" in names and "aten::convolution" not in names, set(names)
        return f"{self.arguments.compiler}, {self.match(output)}"

    def raced(self):
        """The store has the winners, so this job searches no further."""
        options = self.options | {"trials": 0, "stock": 0}
        options["budget"] = options["budget"] and "20s"  # to cut the final short
        fast = cktune.torch.optimize(self.model, self.image, **options)
        rows = cktune.torch.report(fast).rows
        assert any(row.ours_us for row in rows), "nothing was raced"
        pairs = {
            "optimized": fast,
            "the original itself": self.model,
            "a deep copy of the original": deepcopy(self.model),
            "with force": self.fast,
        }
        times = {name: self.beside_original(model) for name, model in pairs.items()}
        said = f"{sum(row.replaced for row in rows)} of {len(rows)} layers replaced"
        for name, (ours, theirs) in times.items():
            said += f"\n  {name}: {ours:.0f} us, against the original's {theirs:.0f} us"
        ours, theirs = times["optimized"]
        assert ours < 1.02 * theirs or self.device.type == "cpu", said
        return f"{said}\n  {self.match(fast(self.other))}"

    def beside_original(self, model):
        """Two at a time and in bursts, so that both find the host's caches alike."""
        runs = (partial(each, self.image) for each in (model, self.model))
        return self.times_us(*runs, calls=4, rounds=150)

    def turns(self):
        """Why the order of the turns is random: what ran just before changes the host's time."""
        runs = [partial(each, self.image) for each in (self.model, self.model, self.fast)]
        after_ours, after_itself, _ = self.times_us(*runs, rounds=200, shuffled=False)
        return (
            f"the original takes {after_ours:.0f} us after the forced model, "
            f"and {after_itself:.0f} us after itself"
        )

    def extra(self, name, model, shape, options):
        model, x = model.to(self.device).half(), torch.randn(shape, device=self.device).half()
        options = self.options | {"db": self.folder / f"{name}.db"} | options
        return cktune.torch.optimize(model, x, force=True, verbose=False, **options), model, x

    def check_extra(self, made):
        """Eagerly, and then on new values in a graph that has run before."""
        fast, model, x = made.result()
        (row,) = cktune.torch.report(fast).rows
        assert row.replaced, row.reason
        said = self.match(fast(x), model(x))
        if self.device.type == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                output = fast(x)
            graph.replay()
            x.normal_()
            graph.replay()
            said = self.match(output, model(x))
        return said


def step(name, function):
    started, passed = time.monotonic(), True
    try:
        said = function()
    except Exception:
        said, passed = f"FAILED\n{traceback.format_exc()}", False
    print(f"{name} ({time.monotonic() - started:.0f} s): {said}", flush=True)
    return passed


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--compiler", default="aot_eager", help="torch.compile's back end")
    for name in ("trials", "stock"):
        parser.add_argument(f"--{name}", type=int)
    for name in ("arch", "backend", "budget", "db"):
        parser.add_argument(f"--{name}")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        run = Run(arguments, Path(folder))
        print(f"PyTorch {torch.__version__}", flush=True)
        with ThreadPoolExecutor() as pool:  # they compile side by side
            extras = _EXTRAS if arguments.smoke else {}
            made = {name: pool.submit(run.extra, name, *each) for name, each in extras.items()}
            passed = [step("optimize", run.optimize)]
        steps = ["forced", "overhead", "threads"]
        steps += ["side_stream", "graph"] * (run.device.type == "cuda")
        passed += [step(name, getattr(run, name)) for name in [*steps, "saved", "raced", "turns"]]
        passed += [step(name, partial(run.check_extra, each)) for name, each in made.items()]
        passed.append(step("compiled", run.compiled))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
