"""Gives a classifier its novelty: how far what its last layer reads is from the nearest class.

The distance is Mahalanobis's. A dense layer turns those features to axes along which a class spreads alike,
and a distance layer does the rest, so both engines compute it with the network.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hil.data.dataset import Windows
from hil.graph.model import Model
from hil.graph.network import IntGraph, Node
from hil.graph.operators import IntOperator, Sample
from hil.graph.ops.average import Average
from hil.graph.ops.conv import IntConv
from hil.graph.ops.distance import IntDistance, nearest
from hil.graph.sliding import Sliding
from hil.graph.tensor import HIGHEST, Shape
from hil.passes.known_limit import FALSE_ALARMS, limit_for

_MAC_SHARE = 0.015
"""Of the network's. A dense layer's MACs cost up to twice a convolution's."""
_FEWEST_AXES, _USEFUL_AXES, _MOST_AXES = 2, 8, 32
_MOST_FEATURES, _MOST_COMPONENTS = 512, 64
_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_MACS = 2048, 64, 2_000_000_000
_ENOUGH_TO_CALIBRATE, _FOLDS = 500, 5
_ROUNDING = 1 / 6
"""What rounding a window and a centre to levels adds to a distance, for each axis."""
_SHRINKAGE = 0.02
_LEVELS_A_SPREAD, _FURTHEST_KNOWN_LEVEL = 6, 80


@threadpool_limits.wrap(1)
def with_novelty(model: Model, train: Windows, held_out: Windows) -> Model:
    """Fitted on `train`. About `FALSE_ALARMS` of windows like those in `held_out` get more than 1."""
    graph = model.quantized
    count = int(np.clip(_MOST_MACS // max(graph.macs, 1), _FEWEST_WINDOWS, _MOST_WINDOWS))
    train, source = train.off_the_grid(count), graph.nodes[-1].inputs[0]
    fitted, unseen = (
        graph.tensor(source, each.x) for each in (train, replace(held_out, y=None).off_the_grid(count))
    )
    classes = np.unique(model.predict(train.x) if train.y is None else train.y, return_inverse=True)[1]
    nodes: list[Node[IntOperator]] = []

    def add(name: str, op: IntOperator) -> None:
        nonlocal fitted, unseen
        while name in graph.tensors or any(node.name == name for node in graph.nodes):
            name += "_"
        nodes.append(Node(name, op, (nodes[-1].name if nodes else source,), (name,)))
        (fitted,), (unseen,) = op.apply(fitted), op.apply(unseen)

    macs, size = _MAC_SHARE * graph.macs, fitted[0].size
    if fitted.shape[1] > 1 and (size > _MOST_FEATURES or size * _USEFUL_AXES > macs):
        sample = Sample(graph.tensors[source], fitted, fitted, len(fitted))
        add("novelty_pool", Average(Sliding(fitted.shape[1])).quantize(sample))
    features = fitted.reshape(len(fitted), -1).astype(np.float64)
    count = int(np.clip(macs // (features.shape[1] + 2 * (classes.max() + 1)), _FEWEST_AXES, _MOST_AXES))
    components = _components(features)
    axes = components @ _axes(features @ components, classes, count)
    add("novelty_axes", _projection(axes, features.mean(axis=0), Shape(*fitted.shape[1:])))

    centres = np.rint(_means(fitted[:, 0], classes)).astype(np.int8)[:, None]
    distances = nearest(unseen, centres)
    if (missing := _ENOUGH_TO_CALIBRATE - len(distances)) > 0 and len(features) >= _FOLDS:
        # The network has learnt these windows, so they lie nearer than new ones do.
        others = _left_out_distances(features @ components, classes, count)[:missing] + count * _ROUNDING
        further = np.median(distances) / (np.median(others) or np.inf) if len(distances) else 1
        distances = np.concatenate([distances, max(further, 1) * others])
    add("novelty", IntDistance(centres, limit_for(distances, FALSE_ALARMS)))
    return replace(model, quantized=IntGraph(graph.input_shape, (*graph.nodes[:-1], *nodes, graph.nodes[-1])))


def _means(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.array([features[classes == each].mean(axis=0) for each in np.unique(classes)])


def _components(features: np.ndarray) -> np.ndarray:
    """`(features, components)`: the principal ones, once each feature has about the same spread."""
    spread = features.std(axis=0)
    spread = np.maximum(spread + 0.05 * spread.mean(), 0.5)
    scaled = (features - features.mean(axis=0)) / spread
    return np.linalg.eigh(scaled.T @ scaled)[1][:, -_MOST_COMPONENTS:] / spread[:, None]


def _axes(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """`(features, axes)`, to levels. Those on which the classes lie apart come first."""
    means, size = _means(features, classes), features.shape[1]
    within = features - means[np.unique(classes, return_inverse=True)[1]]
    variances, directions = np.linalg.eigh(within.T @ within / len(features))
    # The fewer the windows, the less a direction in which they happen not to vary can be trusted.
    floor = _SHRINKAGE * (1 + 10 * size / len(features)) * max(variances.mean(), 1e-3)
    whitening = directions / np.sqrt(variances + floor)
    axes = whitening @ np.linalg.svd((means - means.mean(axis=0)) @ whitening)[2][:count].T
    furthest = np.abs((features - features.mean(axis=0)) @ axes).max()
    return axes * _FURTHEST_KNOWN_LEVEL / max(furthest, _FURTHEST_KNOWN_LEVEL / _LEVELS_A_SPREAD)


def _left_out_distances(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """In any order. Each fold is a stretch of each class, since neighbours may overlap."""
    folds, distances = np.empty(len(classes), int), np.empty(len(classes))
    for members in (np.flatnonzero(classes == each) for each in np.unique(classes)):
        folds[members] = np.arange(len(members)) * _FOLDS // len(members) if len(members) > 1 else -1
    for fold in np.unique(folds[folds >= 0]):
        kept, labels = features[folds != fold], classes[folds != fold]
        axes = _axes(kept, labels, count)
        distances[folds == fold] = nearest(features[folds == fold] @ axes, _means(kept, labels) @ axes)
    return np.random.default_rng(0).permutation(distances[folds >= 0])


def _projection(axes: np.ndarray, middle: np.ndarray, source: Shape) -> IntConv:
    shift = int(np.clip(np.floor(np.log2(HIGHEST / np.abs(axes).max())), 0, 15))
    weights = np.rint(np.ldexp(axes.T, shift)).clip(-HIGHEST, HIGHEST)
    return IntConv(
        weight=weights.astype(np.int8).reshape(-1, *source),
        bias=np.rint((1 << shift >> 1) - weights @ middle).astype(np.int32),
        shift=shift,
        scale=np.ones(len(weights)),
        sliding=Sliding(source.length),
    )
