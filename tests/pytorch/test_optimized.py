"""An optimized model computes what its original does, whatever is done to it."""

import copy
import sys
import zipfile
from contextlib import suppress
from pickle import PicklingError

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

from cktune.solver import InputError
from cktune.torch import checking, load, ops, report, save

SEEN = []


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.act, self.scale = nn.Linear(8, 8), nn.ReLU(inplace=True), 2.0

    def forward(self, x, twice=False):
        y = self.act(self.layer(x)) * self.scale
        return y + y if twice or not self.training else y


class UsedTwice(Block):
    def forward(self, x):
        y = self.layer(x)
        return y.sum() + self.act(y) + y


class Aliased(Block):
    def forward(self, x):
        y = alias = self.act(self.layer(x))
        y += 1
        return alias


class Inherits(Block):
    def forward(self, x):
        return super().forward(x) + 1


class Branches(Block):
    def forward(self, x):
        y = self.layer(x)
        return self.act(y) if x.sum() > 0 else y


class Counts(Block):
    def forward(self, x):
        self.scale += 1
        return self.act(self.layer(x)) * self.scale


class Logs(Block):
    def forward(self, x):
        SEEN.append(y := self.layer(x))
        return functional.relu(y)


class WithoutAutocast(Block):
    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            return self.act(self.layer(x))


@pytest.fixture
def x(optimized):
    return torch.randn(4, 8).abs()


@pytest.mark.parametrize(
    ("kind", "epilogue"),
    [
        *((kind, "bias_relu") for kind in (Block, Aliased, Inherits)),
        *((kind, "bias") for kind in (UsedTwice, Branches, Counts, Logs, WithoutAutocast)),
    ],
)
def test_an_activation_is_fused_only_where_that_is_safe(kind, epilogue, x, optimized, launches):
    model = kind()
    fast = optimized(model, x)
    for each in (x, -x):
        assert_close(fast(each.clone()), model(each.clone()))
    assert [problem.epilogue for problem in launches] == [epilogue] * 2
    assert isinstance(fast, kind) and fast.state_dict().keys() == model.state_dict().keys()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.eval(),
        lambda model: setattr(model, "scale", 3.0),
        lambda model: setattr(model, "act", nn.Tanh()),
        lambda model: setattr(model.layer, "bias", None),
        lambda model: model.layer.register_forward_hook(lambda _, __, y: -y),
        lambda model: model.act.register_forward_pre_hook(lambda _, args: -args[0]),
    ],
)
def test_a_later_change_of_a_fused_module_counts(change, x, optimized):
    model = Block()
    fast = optimized(model, x)
    before = fast(x)
    change(fast), change(model)
    assert_close(fast(x), model(x))
    assert not torch.allclose(model(x), before)


def test_other_arguments_and_slices(x, optimized):
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), Block())
    fast = optimized(model, x)
    assert_close(fast[:1](x), model[:1](x))
    assert_close(fast[2](x, twice=True), model[2](x, twice=True))
    assert_close(fast.append(nn.Tanh())(x), model(x).tanh())


def test_weights_are_shared_and_read_at_each_call(x, optimized, launches):
    model = Block()
    fast = optimized(model, x)
    clone = copy.deepcopy(fast)
    model.load_state_dict(Block().state_dict())
    model.layer.bias = nn.Parameter(torch.ones(8))
    assert_close(fast(x), model(x))
    assert not torch.allclose(clone(x), model(x))
    assert len(launches) == 2


def test_what_was_not_tuned_goes_to_pytorch(x, optimized, launches):
    model = Block()
    fast = optimized(model, x)
    misaligned = torch.randn(33)[1:].view(4, 8)
    fast(x), launches.clear()  # so that the layer remembers this call
    for each in (x[:3], x.mT.contiguous().mT, misaligned, x[None]):
        assert_close(fast(each), model(each))
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(fast(x), model(x))
    assert_close(torch.func.jvp(fast, (x,), (x,)), torch.func.jvp(model, (x,), (x,)))
    assert fast(FakeTensorMode(allow_non_fake_inputs=True).from_tensor(x)).shape == x.shape
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x)
        assert_close(*(forward_ad.unpack_dual(f(dual)).tangent for f in (fast, model)))
    with torch.enable_grad():
        ours, theirs = (torch.autograd.grad(f(x).sum(), model.layer.weight) for f in (fast, model))
    assert_close(ours, theirs)
    assert_close(fast.double()(x.double()), model(x.double()))
    assert not launches


def test_under_autocast(x, optimized, launches):
    model = Block()
    with torch.autocast("cpu", torch.bfloat16):
        fast = optimized(model, x)
        assert_close(fast(x), model(x))
    with torch.autocast("cpu", torch.half):
        assert_close(fast(x), model(x))
    assert_close(fast(x), model(x))
    assert [problem.dtype for problem in launches] == ["bf16"]


def test_a_transformer_calls_its_replaced_layers(optimized, launches):
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    fast = optimized(model, x := torch.randn(2, 3, 8))
    assert_close(fast(x), model(x))
    assert len(launches) == 2
    assert "cannot be traced" in report(fast).rows[0].reason


def test_pytorch_adds_the_epilogue_that_no_instance_has(x, optimized, launches):
    model = Block()
    assert_close(optimized(model, x, arch="gfx1030")(x), model(x))
    assert [problem.epilogue for problem in launches] == ["none"]


def test_a_fallback_family_is_not_taken_for_its_epilogue(optimized, launches):
    model, x = nn.ConvTranspose2d(4, 4, 3), torch.randn(2, 4, 5, 5)
    assert_close(optimized(model, x)(x), model(x))
    assert [problem.epilogue for problem in launches] == ["none"]


def test_compiled_with_other_shapes(x, optimized, launches):
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), Block(), nn.Linear(8, 8, bias=False))
    compiled = torch.compile(optimized(model, x), backend="aot_eager", fullgraph=True)
    for each, count in ((x, 3), (x[:3], 3), (x[:2], 3), (x, 6)):
        assert_close(compiled(each), model(each))
        assert len(launches) == count


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_has_the_ops(strict, x, optimized, launches):
    model = nn.Sequential(Block(), nn.Linear(8, 8))
    fast = optimized(model, x)
    program = torch.export.export(fast, (x,), strict=strict).module()
    assert_close(program(x), model(x))
    assert len(launches) == 2
    ops.LOADED.clear()
    with pytest.raises(InputError, match="load first"):
        program(x)


def test_a_length_that_is_left_open_goes_to_pytorch(x, optimized, launches):
    model, lengths = Block(), [{0: torch.export.Dim("batch")}]
    program = torch.export.export(optimized(model, x), (x,), dynamic_shapes=lengths).module()
    assert_close(program(x[:3]), model(x[:3]))


def test_force_does_not_skip_the_check(optimized, monkeypatch):
    monkeypatch.setattr(ops.Loaded, "finish", lambda _, output, bias: output)
    model = nn.Linear(8, 8)
    model.bias.zero_()  # so the example alone would pass
    fast = optimized(model, torch.zeros(4, 8), arch="gfx1030")
    assert "no: it does not match PyTorch on random values" in str(report(fast))
    assert type(fast) is nn.Linear


@pytest.mark.parametrize(
    ("kernel_us", "host_us", "model_us", "reason"),
    [
        *((5, 5, 9, ""), (10, 10, 9, "as fast"), (20, 20, 9, "is faster")),
        *((5, 12, 9, "takes the host"), (5, 5, 10.05, "the whole model")),
    ],
)
def test_the_race(kernel_us, host_us, model_us, reason, x, optimized, launches, monkeypatch):
    *of_kernel, of_model = (checking.Race(us, 10, 0.01) for us in (kernel_us, host_us, model_us))
    race, race_kernel = checking.race, checking.race_kernel
    monkeypatch.setattr(checking, "race", lambda *given: race(*given) and of_model)
    monkeypatch.setattr(checking, "race_kernel", lambda *given: race_kernel(*given) and of_kernel)
    fast = optimized(Block(), x, force=False)
    fast(x)
    (row,) = report(fast).rows
    assert reason in row.reason
    assert row.replaced == (not reason) == bool(launches)


def test_with_nothing_replaced_the_same_code_runs(x, optimized):
    def calls_of(model):
        calls = []
        sys.setprofile(lambda frame, event, _: calls.append((event, frame.f_code)))
        model(x.double())
        sys.setprofile(None)
        return calls

    model = nn.Sequential(Block(), nn.Linear(8, 8)).double()
    assert calls_of(optimized(model, x.double())) == calls_of(model)


@pytest.mark.parametrize(
    "options",
    [
        *({"trials": -1}, {"stock": "some"}, {"budget": "soon"}),
        *({"backend": "rocm"}, {"arch": "A100"}, {"pins": {"MPerBlok": 32}}),
    ],
)
def test_bad_options(options, x, optimized):
    with pytest.raises(InputError):
        optimized(Block(), x, **options)


def test_files(x, optimized, launches, tmp_path):
    file, other = tmp_path / "block.cktune", tmp_path / "other"
    fast = optimized(Block(), x)
    save(fast, file)
    save(load(model := Block(), file), file)
    assert_close(load(model, file)(x), model(x))
    assert len(launches) == 1

    def refused(cause, function, *arguments):
        with pytest.raises(InputError, match=cause):
            function(*arguments)

    refused("another model", load, UsedTwice(), file)
    refused("tuned for a weight", load, Block().half(), file)
    refused("the model and then the file", load, file, model)
    with pytest.raises(PicklingError, match="state_dict"):
        torch.save(fast, other)
    refused("that `optimize` or `load` returned", save, model, other)
    torch.save(model.state_dict(), other)
    refused("exists", save, fast, other)
    refused("not written by", load, model, other)
    other.write_bytes(file.read_bytes()[:-30])
    refused("damaged", load, model, other)
    refused("no folder", save, fast, tmp_path / "missing/file")
    for i in range(-100, 0):  # a flipped bit in the archive's directory is harmless or is named
        flipped = bytearray(file.read_bytes())
        flipped[i] ^= 0x41
        other.write_bytes(flipped)
        with suppress(InputError):
            assert report(load(model, other)) == report(fast)
    manifest = zipfile.ZipFile(file).read("cktune.json").decode()
    for old, new, cause in (('"cpu"', '"rocm"', "gfx942 on the rocm"), (":1,", ":2,", "newer")):
        with zipfile.ZipFile(other, "w") as archive:
            archive.writestr("cktune.json", manifest.replace(old, new, 1))
        refused(cause, load, model, other)
