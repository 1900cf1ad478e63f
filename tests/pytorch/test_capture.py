"""What `capture` finds, and that each problem describes its tensors' real memory."""

import math
import random

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional

from cktune.solver import InputError
from cktune.torch import capture, report


def found(model, inputs):
    return [(str(x.problem), x.weight, *x.names) for x in capture(model, inputs).layers]


def with_forward(forward, **members):
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, value in members.items():
        setattr(model, name, value)
    return model


def test_types_formats_counts_and_epilogues():
    shared = nn.Conv2d(8, 8, 3, padding=1, bias=False)
    layers = [nn.Conv2d(4, 8, 3, 2, groups=2), nn.ReLU(inplace=True), shared, shared, nn.Flatten()]
    layers += [nn.Linear(72, 8), nn.GELU("tanh"), nn.Linear(8, 4), nn.GELU()]
    model = nn.Sequential(*layers).half().to(memory_format=torch.channels_last)
    image = torch.zeros(2, 4, 7, 7).half().to(memory_format=torch.channels_last)
    first = "conv-fwd fp16 G=2 N=2 C=2 K=4 input=7x7 filter=3x3 pad=0x0 stride=2x2"
    assert found(model, image) == [
        (f"{first} epilogue=bias_relu", 1, "0+relu"),
        ("conv-fwd fp16 G=1 N=2 C=8 K=8 input=3x3 filter=3x3 pad=1x1", 2, "2"),
        ("gemm fp16 M=2 N=8 K=72 layout=rcr epilogue=bias_gelu", 1, "5+gelu"),
        ("gemm fp16 M=2 N=4 K=8 layout=rcr epilogue=bias", 1, "7"),  # CK has no exact GELU
    ]


def test_autocast_decides_the_type():
    with torch.autocast("cpu", torch.bfloat16):
        ((problem, *_),) = found(nn.Linear(8, 4), torch.zeros(3, 5, 8))
    assert problem == "gemm bf16 M=15 N=4 K=8 layout=rcr epilogue=bias"


def test_calls_inside_pytorchs_own_functions_count():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    names = [name for _, _, *own in found(layer, torch.zeros(2, 3, 8)) for name in own]
    assert names == ["self_attn", "self_attn", "linear1", "linear2"]
    model = with_forward(lambda _, a, b: torch.einsum("bij,bkj->bik", a, b))
    inputs = {"a": torch.zeros(3, 4, 8), "b": torch.zeros(3, 6, 8)}
    assert found(model, inputs)[0][0] == "gemm fp32 M=4 N=6 K=8 layout=rcr batch=3"


@pytest.mark.parametrize(
    ("model", "example", "cause"),
    [
        (nn.Linear(4, 4).double(), torch.zeros(2, 4).double(), "float64"),
        (nn.Linear(4, 4), torch.zeros(0, 4), "empty"),
        (with_forward(lambda _, x: x @ x[0]), torch.zeros(4, 4), "vector"),
        (nn.ConvTranspose1d(2, 2, 3, 1, 0, 1, dilation=2), torch.zeros(1, 2, 4), "output_padding"),
    ],
)
def test_a_call_with_no_problem_says_why(model, example, cause):
    workload = capture(model, example)
    assert not workload.layers
    assert cause in workload.refusals[0].reason


def test_the_model_the_inputs_and_the_random_numbers_are_left_alone():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    example, state = -torch.ones(3, 4), torch.get_rng_state()
    assert len(found(model, example)) == 1
    assert torch.equal(torch.get_rng_state(), state)
    assert example.eq(-1).all() and model[2].num_batches_tracked == 0
    assert not any(each._forward_pre_hooks for each in model.modules())


def compiled_in_place():
    model = nn.Sequential(nn.ReLU())
    model[0].compile(backend="eager")
    return model


@pytest.mark.parametrize(
    "model", [len, nn.LazyLinear(3), torch.compile(nn.ReLU(), backend="eager"), compiled_in_place()]
)
def test_what_is_no_plain_model_is_refused(model):
    with pytest.raises(InputError, match="model"):
        capture(model, torch.zeros(1, 4))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(60))
def test_a_convolutions_problem_is_what_pytorch_computes(seed, optimized, launches):
    draw = random.Random(seed)
    ndim, groups = draw.randint(1, 3), draw.randint(1, 2)
    kind = draw.choice(["Conv", "Conv", "ConvTranspose"])
    padding = draw.choice([0, 1, (1, 0, 2)[:ndim], *["same", "valid"] * (kind == "Conv")])
    channels, stride = groups * draw.randint(1, 3), 1 if padding == "same" else draw.randint(1, 2)
    filter = [draw.randint(1, 3) for _ in range(ndim)]
    options = {"dilation": draw.randint(1, 2), "groups": groups, "bias": draw.random() < 0.5}
    options |= {} if kind == "Conv" else {"output_padding": draw.randrange(stride)}
    sizes = channels, groups * draw.randint(1, 3), filter, stride, padding
    conv = getattr(nn, f"{kind}{ndim}d")(*sizes, **options)
    image = torch.randn(draw.randint(1, 2), channels, *(draw.randint(5, 7) for _ in filter))
    if ndim > 1 and draw.random() < 0.5:
        last = torch.channels_last if ndim == 2 else torch.channels_last_3d
        conv, image = (
            x.to(memory_format=last) if draw.random() < 0.8 else x for x in (conv, image)
        )
    elif draw.random() < 0.3:
        image = image[0]
    model = nn.Sequential(conv, nn.ReLU())
    fast = optimized(model, image)
    output, expected = fast(image), model(image)
    torch.testing.assert_close(output, expected)
    assert output.squeeze().stride() == expected.squeeze().stride()
    assert len(launches) == 1, report(fast).rows[0].reason


@pytest.mark.parametrize("seed", range(30))
def test_a_matmuls_problem_is_what_pytorch_computes(seed, optimized, launches):
    draw = random.Random(seed)

    def matrices(batch, rows, columns):
        gap = draw.choice([0, 3])
        if draw.random() < 0.5:
            return torch.randn(*batch, rows, columns + gap)[..., :columns]
        return torch.randn(*batch, columns, rows + gap)[..., :rows].mT

    batch, (m, n, k) = draw.choice([(), (1,), (3,), (2, 2)]), draw.choices([1, 4, 6], k=3)
    a, b = matrices(batch, m, k), matrices(batch, k, n)
    model = with_forward(lambda _, a, b: a @ b)
    torch.testing.assert_close(optimized(model, (a, b))(a, b), a @ b)
    assert len(launches) == 1


def attention(self, x):
    heads = self.layer(x).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
    q, k, v = heads.unbind()
    return (q @ k.mT / math.sqrt(q.size(-1))).softmax(-1) @ v


@pytest.mark.parametrize(
    ("forward", "shape", "copies"),
    [
        (attention, (2, 5, 8), [False, True, True]),
        (lambda self, x: self.layer(x[:, ::2]), (2, 16), [True]),
        (lambda self, x: self.layer(x.transpose(0, 1)), (3, 2, 8), [True]),
        (lambda _, x: x @ x[:1], (2, 2, 4, 4), [True]),
        (lambda self, x: torch.addmm(self.layer.bias, x, self.layer.weight.T), (2, 8), [False]),
    ],
)
def test_an_operand_is_copied_only_where_ck_cannot_read_it(
    forward, shape, copies, optimized, launches
):
    model, x = with_forward(forward, layer=nn.Linear(8, 24)), torch.randn(shape)
    fast = optimized(model, x)
    torch.testing.assert_close(fast(x), model(x))
    assert [row.copies for row in report(fast).rows] == copies and len(launches) == len(copies)


def test_a_transposed_convolution_still_takes_an_output_size(optimized, launches):
    model, x = nn.ConvTranspose2d(2, 2, 3, 2), torch.randn(1, 2, 4, 4)
    torch.testing.assert_close(optimized(model, x)(x, (10, 10)), model(x, (10, 10)))
    assert not launches


def test_functional_calls_take_their_activation(optimized, launches):
    def forward(self, x):
        x = functional.conv1d(x, self.filter, bias=self.bias, padding=[1]).relu()
        return functional.gelu(functional.linear(x, self.matrix, self.bias), approximate="tanh")

    shapes = {"filter": (4, 2, 3), "bias": (4,), "matrix": (4, 5)}
    model = with_forward(forward, **{k: nn.Parameter(torch.randn(x)) for k, x in shapes.items()})
    x = torch.randn(3, 2, 5)
    torch.testing.assert_close(optimized(model, x)(x), model(x))
    assert [problem.epilogue for problem in launches] == ["bias_relu", "bias_gelu"]
