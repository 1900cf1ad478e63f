"""What `capture` finds, and that each problem describes its tensors' real memory."""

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
        (nn.Linear(4, 4), torch.zeros(2, 8)[:, ::2], "no contiguous side"),
        (nn.Linear(4, 4), torch.zeros(3, 2, 4).transpose(0, 1), "uneven strides"),
        (nn.ConvTranspose2d(2, 2, 3), torch.zeros(1, 2, 4, 4), "transposed"),
        (nn.Conv2d(2, 2, 3), torch.zeros(1, 4, 4, 2).permute(0, 3, 1, 2), "memory format"),
        (with_forward(lambda _, x: x @ x[:1]), torch.zeros(2, 1, 4, 4).repeat(1, 2, 1, 1), "batch"),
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
@pytest.mark.parametrize("seed", range(40))
def test_a_convolutions_problem_is_what_pytorch_computes(seed, optimized, launches):
    draw = random.Random(seed)
    ndim, groups = draw.randint(1, 3), draw.randint(1, 2)
    padding = draw.choice([0, 1, "same", "valid", (1, 0, 2)[:ndim]])
    channels, stride = groups * draw.randint(1, 3), 1 if padding == "same" else draw.randint(1, 2)
    filter = [draw.randint(1, 3) for _ in range(ndim)]
    options = stride, padding, draw.randint(1, 2), groups, draw.random() < 0.5
    conv = getattr(nn, f"Conv{ndim}d")(channels, groups * draw.randint(1, 3), filter, *options)
    image = torch.randn(draw.randint(1, 2), channels, *(draw.randint(5, 7) for _ in filter))
    if ndim > 1 and draw.random() < 0.5:
        last = torch.channels_last if ndim == 2 else torch.channels_last_3d
        conv, image = conv.to(memory_format=last), image.to(memory_format=last)
    elif draw.random() < 0.3:
        image = image[0]
    model = nn.Sequential(conv, nn.ReLU())
    fast = optimized(model, image)
    output, expected = fast(image), model(image)
    torch.testing.assert_close(output, expected)
    assert output.squeeze().stride() == expected.squeeze().stride()
    is_mixed = ndim == 3 and expected.is_contiguous() and not image.is_contiguous()
    assert len(launches) == 1 or is_mixed, report(fast).rows[0].reason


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


def test_functional_calls_take_their_activation(optimized, launches):
    def forward(self, x):
        x = functional.conv1d(x, self.filter, bias=self.bias, padding=[1]).relu()
        return functional.gelu(functional.linear(x, self.matrix, self.bias), approximate="tanh")

    shapes = {"filter": (4, 2, 3), "bias": (4,), "matrix": (4, 5)}
    model = with_forward(forward, **{k: nn.Parameter(torch.randn(x)) for k, x in shapes.items()})
    x = torch.randn(3, 2, 5)
    torch.testing.assert_close(optimized(model, x)(x), model(x))
    assert [problem.epilogue for problem in launches] == ["bias_relu", "bias_gelu"]
