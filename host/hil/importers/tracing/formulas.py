"""The usual activations as formulas, and the algebra that chains them."""

import math

from hil.graph.ops.lookup import Formula, X, clip

MAX_TERMS = 200
"""In one table's formula. A longer chain of operators becomes several layers."""

LIMITED = "limited"
"""`(LIMITED, formula, low, high)` is a clip to a quantized tensor's range, which may turn out to be idle."""

RELU: Formula = "maximum", X, 0.0
SIGMOID: Formula = "sigmoid", X
NEGATIVE: Formula = "multiply", X, -1.0
SIGN: Formula = "by_sign", X, 1.0, ("by_sign", NEGATIVE, -1.0, 0.0)
SOFTPLUS: Formula = "logaddexp", X, 0.0
SOFTSIGN: Formula = "divide", X, ("add", ("abs", X), 1.0)
MISH: Formula = "multiply", X, ("tanh", SOFTPLUS)


def line(formula: Formula, scale: float, offset: float) -> Formula:
    return "add", ("multiply", formula, scale), offset


def leaky_relu(slope: float) -> Formula:
    return "by_sign", X, X, ("multiply", X, slope)


def elu(alpha: float, width: float = 1.0) -> Formula:
    return "by_sign", X, X, line(("exp", ("divide", X, width)), alpha, -alpha)


def hard_sigmoid(slope: float, offset: float) -> Formula:
    return clip(line(X, slope, offset), 0.0, 1.0)


HARD_SWISH: Formula = "multiply", X, hard_sigmoid(1 / 6, 0.5)


def gelu(*, approximate: bool) -> Formula:
    cubic = "add", X, ("multiply", ("power", X, 3.0), 0.044715)
    by_tanh = "tanh", ("multiply", cubic, math.sqrt(2 / math.pi))
    return "multiply", X, line(by_tanh if approximate else ("erf", ("divide", X, math.sqrt(2))), 0.5, 0.5)


def terms(formula: Formula) -> list[Formula]:
    """Its functions' names, its numbers and each `X`."""
    return [term for part in formula for term in terms(part)] if isinstance(formula, tuple) else [formula]


def composed(outer: Formula, inner: Formula) -> Formula:
    if isinstance(outer, tuple):
        return outer[0], *(composed(argument, inner) for argument in outer[1:])
    return inner if outer == X else outer


def spelled_out(formula: Formula) -> Formula:
    """With plain clips, as a `Lookup` takes it."""
    if not isinstance(formula, tuple):
        return formula
    name, (first, *rest) = formula[0], map(spelled_out, formula[1:])
    return ("minimum", ("maximum", first, rest[0]), rest[1]) if name == LIMITED else (name, first, *rest)


def last_limit(formula: Formula) -> tuple[Formula, tuple | None]:
    """For a formula with one `X`: what follows its last limit, and that limit if there is one."""
    if not isinstance(formula, tuple):
        return formula, None
    if formula[0] == LIMITED:
        return X, formula
    after, limits = zip(*map(last_limit, formula[1:]), strict=True)
    return (formula[0], *after), next(filter(None, limits), None)


def peeled(formula: Formula) -> tuple[Formula, float, float]:
    """The formula as `inner * scale + offset`, with all that can be taken out of `inner`."""
    match formula:
        case ("add", float(number), rest) | ("add", rest, float(number)):
            scale, offset = 1.0, number
        case ("multiply", float(number), rest) | ("multiply", rest, float(number)):
            scale, offset = number, 0.0
        case ("subtract", rest, float(number)):
            scale, offset = 1.0, -number
        case ("subtract", float(number), rest):
            scale, offset = -1.0, number
        case ("divide", rest, float(number)) if number:
            scale, offset = 1 / number, 0.0
        case _:
            return formula, 1.0, 0.0
    inner, inner_scale, inner_offset = peeled(rest)
    return inner, inner_scale * scale, inner_offset * scale + offset


def rectified(formula: Formula) -> "Formula | None":
    """What it takes the ReLU of, if that is all that it does."""
    match formula:
        case ("maximum", inner, 0.0) | ("maximum", 0.0, inner):
            deeper = rectified(inner)
            return inner if deeper is None else deeper
    return None


def needs_table(formula: Formula) -> bool:
    """False for what scales, ReLUs and limits can do, which mostly fold into their neighbours."""
    inner = peeled(formula)[0]
    argument = inner[1] if isinstance(inner, tuple) and inner[0] == LIMITED else rectified(inner)
    return inner != X if argument is None else needs_table(argument)
