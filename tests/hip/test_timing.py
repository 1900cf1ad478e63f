"""The real timing loop and the tuner's final, on a HIP runtime whose clock follows a script."""

from types import SimpleNamespace

import pytest

from cktune.hip.executor import Plan
from cktune.hip.results import Outcome
from cktune.hip.run.hip_api import Program
from cktune.service.request import Request
from cktune.service.tuning.tuner import Tuner
from cktune.solver import read_problem, solve
from samples import GEMM_XDL

pytestmark = pytest.mark.compiles

PROBLEM = read_problem("gemm fp32 M=32 N=32 K=32 layout=rrr")
WARM_UP = 512  # ms. All scripted times are exact in binary.
FLUSH = "flush 512"


@pytest.fixture
def gpu(machine, built, monkeypatch, tmp_path):
    """`script` gives the times of kernels 0, 1 and so on. The last time of each repeats."""
    monkeypatch.setenv("FAKE_SCRIPT", str(tmp_path))
    (tmp_path / "log").touch()

    def script(*kernels):
        for number, times in enumerate(kernels):
            (tmp_path / str(number)).write_text(" ".join(map(str, times)))

    def plan(number, instance=GEMM_XDL):
        return Plan(instance, PROBLEM, Program(built / "scripted.so", f"kernel_{number}"), None)

    return SimpleNamespace(
        executor=machine("AMD Radeon RX 7900 XTX|gfx1100|48|24|0"),
        script=script,
        plan=plan,
        log=lambda: (tmp_path / "log").read_text().splitlines(),
    )


def test_a_time_is_the_median_of_ten_cold_samples_after_a_warm_up(gpu):
    samples = (2, 3, 1, 2.5, 90, 2, 3, 2.25, 2.75, 1.5)
    gpu.script([WARM_UP, *samples, 7])
    result = gpu.executor.measure(gpu.plan(0))
    assert (result.outcome, result.samples_ms, result.time_ms) == (Outcome.OK, samples, 2.375)
    assert gpu.log() == ["run 0"] * 2 + [FLUSH, "time 0"] * 11


def test_a_slow_kernel_gets_a_second_of_samples_and_at_least_five(gpu):
    gpu.script([100], [150], [4000])
    counts = [len(gpu.executor.measure(gpu.plan(number)).samples_ms) for number in range(3)]
    assert counts == [10, 7, 5]


def test_timing_gives_up_only_while_no_sample_is_within_the_limit(gpu):
    gpu.script([1, 3.5, 1], [WARM_UP, 3, 50], [1])
    assert gpu.executor.measure(gpu.plan(0), give_up_ms=3).samples_ms == (3.5,)
    assert gpu.executor.measure(gpu.plan(1), give_up_ms=3).samples_ms == (3, *[50] * 9)
    untimed = gpu.executor.measure(gpu.plan(2), give_up_ms=None)
    assert untimed.ok and not untimed.samples_ms and "time 2" not in gpu.log()


def test_a_wrong_kernel_is_never_timed(gpu, built):
    wrong = Plan(GEMM_XDL, PROBLEM, Program(built / "candidates.so", "writes_nothing"), None)
    result = gpu.executor.measure(wrong)
    assert (result.outcome, result.samples_ms, gpu.log()) == (Outcome.WRONG, (), [])


def test_compared_kernels_take_turns_for_thirty_rounds(gpu):
    gpu.script([WARM_UP, *range(1, 31)], [0.5], [2])
    samples = gpu.executor.compare([gpu.plan(number) for number in range(3)])
    assert samples == [tuple(range(1, 31)), (0.5,) * 30, (2,) * 30]
    one_round = [FLUSH, "time 0", FLUSH, "time 1", FLUSH, "time 2"]
    assert gpu.log() == ["run 0", "run 1", "run 2", FLUSH, "time 0", *one_round * 30]


def test_the_slowest_compared_kernel_ends_the_rounds_for_all(gpu):
    gpu.script([1], [150])
    assert gpu.executor.compare([gpu.plan(0), gpu.plan(1)]) == [(1,) * 7, (150,) * 7]


def test_a_repeat_makes_exactly_the_runs_that_it_is_asked_for(gpu):
    gpu.script([4000, 2000, 1])
    assert gpu.executor.repeat(gpu.plan(0), "zeros", 3, 12) == (4000, 2000, *[1] * 10)
    assert gpu.log() == ["run 0"] * 3 + [FLUSH, "time 0"] * 12


@pytest.fixture
def tune(gpu, store):
    """Runs a job in which kernel 0 is the stock instance, and the others are the job's trials in
    their order. Only building and planning are faked."""
    executor = gpu.executor
    too_tall = {"BlockSize": 64, "MPerBlock": 64, "NPerBlock": 32}  # so that no trial is the same
    (stock,) = solve(PROBLEM, arch="gfx1100", family="dl", pins=too_tall, limit=1)
    numbers = {stock: 0}
    executor.stock = lambda family, problem: [stock] if family is stock.family else []
    executor.build = lambda instances, **_: instances
    executor.plan = lambda x, problem: gpu.plan(numbers.setdefault(x, len(numbers)), x)

    def tune(*kernels):
        gpu.script(*kernels)
        request, first = (
            Request.of(PROBLEM, family="dl", pins={"BlockSize": 64}, trials=len(kernels) - 1),
            {},
        )

        def listener(_, result):
            if result:
                first[numbers[result.instance]] = result.samples_ms

        answer = Tuner(request, store, executor, 1, listener).run().layers[0].answer
        return SimpleNamespace(winner=numbers[answer.best.instance], answer=answer, first=first)

    return tune


def test_a_lucky_first_time_loses_the_final(tune, store):
    job = tune([4], [*[1] * 11, 3], [2], [2.5])
    assert job.first == {0: (4,) * 10, 1: (1,) * 10, 2: (2,) * 10, 3: (2.5,) * 10}
    assert (job.winner, job.answer.best.samples_ms, job.answer.speedup) == (2, (2,) * 30, 2)
    assert store.winners(PROBLEM, "gfx1100") == [job.answer]


def test_a_hopeless_trial_gets_one_sample(tune):
    job = tune([4], [2], [6], [6.5])
    assert [len(job.first[number]) for number in range(4)] == [10, 10, 10, 1]


@pytest.mark.parametrize(
    ("final_times", "winner"),
    [([3.875], 1), ([3.96875], 0), ([2.875, 4.875] * 16, 0)],
    ids=["a steady 3%", "under 1%", "a noisy 3%"],
)
def test_the_stock_instance_gives_way_only_to_a_clear_gain(tune, final_times, winner):
    assert tune([4], [*[1] * 11, *final_times]).winner == winner
