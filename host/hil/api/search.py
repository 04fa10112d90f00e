"""The most accurate model within a budget of time and memory."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

from hil.api.models import Fitted, config_for, default_config, train_model
from hil.api.trials import Candidate, Outcome, Trials, untrained_price, widest_within
from hil.choices import DEFAULT_MHZ, ENGINES
from hil.costs.budget import Budget, Price
from hil.data.dataset import Dataset
from hil.engines.kernels import Refusal
from hil.errors import InputError
from hil.files import PathLike, write_file
from hil.formats.chosen_config import config_bytes, config_path
from hil.formats.search_result import Search, Tried
from hil.gate.gating import Gate
from hil.gate.speed import exact_time
from hil.graph.config import CNN1DConfig
from hil.graph.config_file import stated_in
from hil.graph.config_keys import whole_number
from hil.passes.bounds import check_size
from hil.progress import Progress, silent
from hil.targets.connect import connect
from hil.train.families import Family, families
from hil.train.fit import check_finite
from hil.train.folds import validation_folds
from hil.verify.verification import Run

log = logging.getLogger("hil")

_SMALLEST_PRICED = 2
_NARROWINGS = 2
_HOPELESS = 1.5
"""Training does not bring a network that takes this many budgets within one."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Searched(Fitted):
    """A model within a budget, and how it was found."""

    config: CNN1DConfig
    search: Search
    chosen: bool
    """False where the caller gave the whole network."""

    def config_path(self, path: PathLike) -> Path | None:
        """Where saving the model as `path` puts its config."""
        return config_path(path) if self.chosen else None

    def save(self, path: PathLike) -> None:
        """Write the model, its held-out windows and the config that was chosen."""
        super().save(path)
        if beside := self.config_path(path):
            write_file(beside, config_bytes(self.config))


def search_model(
    data: Dataset,
    config: PathLike | CNN1DConfig | None = None,
    *,
    max_latency_us: float | None = None,
    max_ram: float | None = None,
    engine: str = "viper",
    freq_mhz: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    progress: Progress = silent,
) -> Searched:
    """Train the network that does best on a part of `data.train`, of those within these limits.

    A config of only a front end is searched on. A whole one is trained as it is, and held to the budget.
    """
    budget = _checked_budget(max_latency_us, max_ram, engine, freq_mhz)
    if data.reading.task == "anomaly":
        raise InputError("An anomaly model has no network to search for. Give the budget to hil run instead.")
    steps = None if steps is None else whole_number("steps", steps)
    is_given = isinstance(config, CNN1DConfig) or (config is not None and stated_in(config).network)
    data, base = (data, default_config(data)) if config is None else config_for(data, config)
    outcomes: list[Outcome] = []
    if is_given:
        check_size(base.skeleton)
        if budget.share(price := untrained_price(base, budget)) > _HOPELESS:
            raise _over_budget(budget, price.with_margin, is_given)
        attempts = [base]
    else:
        known = families(base, keep_front_end=config is not None, rate=data.reading.rate)
        least = _least(known, budget)
        check_finite(data.train)
        candidates = widest_within(known, budget, progress) or [least]
        ranked = candidates
        if folds := validation_folds(data.train, seed):
            outcomes, ranked = Trials(data, folds, budget, seed, steps, progress).run(candidates)
        else:
            log.info("No window can be spared to compare networks on, so this is the first that fits.")
        attempts = [each.config for each in (*ranked[:2], *ranked[0].narrower[:_NARROWINGS])]
        attempts += [least.config] * (least.config not in attempts)

    for attempt in attempts:
        fitted = train_model(data, attempt, seed=seed, steps=steps, progress=progress)
        if budget.share(price := _verified(fitted, budget, progress)) <= 1:
            search = _record(budget, outcomes, attempt, price)
            return Searched(**vars(fitted), config=attempt, search=search, chosen=not is_given)
        if attempt is not attempts[-1]:
            log.info("Once trained it takes %s, so the next best is trained.", _in_words(price))
    raise _over_budget(budget, price, is_given)


def _checked_budget(latency: float | None, ram: float | None, engine: str, mhz: int | None) -> Budget:
    Gate(max_latency_us=latency, max_ram=ram)
    if 0 in (latency, ram) or (latency, ram) == (None, None):
        raise InputError("A budget needs max_latency_us or max_ram, above 0. With none, use train_model.")
    if engine not in ENGINES:
        raise InputError(f"There is no engine {engine!r}. Choose one of: {', '.join(ENGINES)}.")
    with connect(emu=True, freq_mhz=mhz):
        return Budget(latency, ram, engine, mhz or DEFAULT_MHZ)


def _least(known: list[Family], budget: Budget) -> Candidate:
    """The network that takes least of the budget. If that is too much, there is nothing to search."""
    priced, refusals = [], []
    quickest = sorted(known, key=lambda family: family.configs[0].macs)[:_SMALLEST_PRICED]
    lightest = sorted(known, key=lambda family: family.configs[0].parameters)[:_SMALLEST_PRICED]
    for family in (each for each in known if each in quickest + lightest):
        try:
            priced.append((untrained_price(family.configs[0], budget), family))
        except Refusal as refusal:
            refusals.append(refusal)
    if not priced:
        raise refusals[0]
    price, family = min(priced, key=lambda pair: budget.share(pair[0].with_margin))
    if not budget.affords(price):
        raise _over_budget(budget, price.with_margin, is_given=False)
    return Candidate(family, 0)


def _verified(fitted: Fitted, budget: Budget, progress: Progress) -> Price:
    """As `hil run --emu` finds it. That times the held-out windows, but their labels decide nothing."""
    gate = Gate(max_latency_us=budget.max_latency_us, max_ram=budget.max_ram)
    run = Run(fitted.model, fitted.dataset.test, engine=budget.engine, count=1, gate=gate, progress=progress)
    with connect(emu=True, freq_mhz=budget.mhz) as target:
        report = run.on(target)
    assert report.predict_us and report.memory_bytes
    price = Price(report.predict_us.slowest, report.memory_bytes)
    for check in report.checks:
        if not check.passed and budget.share(price) <= 1:
            log.warning(
                "It is within the budget, but hil run will fail it on %r. %s", check.name, check.detail
            )
    return price


def _in_words(price: Price) -> str:
    """Rounded up, so that each figure is a limit that it meets."""
    unit = 10 ** (math.floor(math.log10(price.microseconds)) - 2)
    time = exact_time(math.ceil(price.microseconds / unit) * unit)
    return f"{time} and {math.ceil(price.bytes / 100) / 10} kB"


def _over_budget(budget: Budget, price: Price, is_given: bool) -> InputError:
    where = f"with {budget.engine} at {budget.mhz} MHz"
    if is_given:
        return InputError(
            f"The config's network is over the budget: {where} it needs {_in_words(price)}. "
            "Raise the budget, or leave out the config to search for a network that fits."
        )
    others = " or ".join(f"--engine {each}" for each in ENGINES[ENGINES.index(budget.engine) + 1 :])
    return InputError(
        f"No network fits the budget. The least that is possible for this data, {where}, is "
        f"{_in_words(price)}. Raise the budget, or try {others + ', ' if others else ''}"
        "a shorter --window or fewer --channels."
    )


def _record(budget: Budget, outcomes: list[Outcome], chosen: CNN1DConfig, price: Price) -> Search:
    longest = {repr(each.candidate.config): each for each in outcomes}
    tried = [
        Tried(
            family=each.candidate.family.name,
            config=each.candidate.config.as_keys(),
            parameters=each.candidate.config.parameters,
            steps=each.steps,
            windows=each.windows,
            quality=each.quality,
            latency_us=each.price.microseconds,
            memory_bytes=each.price.bytes,
            fits=budget.affords(each.price),
        )
        for each in sorted(longest.values(), key=lambda each: each.price)
    ]
    return Search(
        **vars(budget),
        metric=chosen.skeleton.task.metric,
        tried=tried,
        config=chosen.as_keys(),
        latency_us=price.microseconds,
        memory_bytes=price.bytes,
    )
