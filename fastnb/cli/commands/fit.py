"""``fastnb fit``."""

from typing import Any

import pyarrow as pa

from fastnb.cli.commands.cross_validation import cross_validate
from fastnb.cli.commands.labels import find_similar_values
from fastnb.cli.commands.metadata import get_levels, get_likelihoods, save_model
from fastnb.cli.commands.metrics import Metrics
from fastnb.cli.commands.show import format_overview
from fastnb.cli.commands.training import TrainingData
from fastnb.cli.readers.paths import expand_paths
from fastnb.cli.terminal import InputError, format_list, print_message, print_result, quote_value
from fastnb.cli.writers import check_model_output
from fastnb.model.mixed import TOKENS
from fastnb.model.model import Model
from fastnb.model.registry import SPECS
from fastnb.model.spec import ModelSpec

# The estimators' own defaults. Importing the estimators would import scikit-learn.
_COUNT_DEFAULTS = {"alpha": 1.0, "force_alpha": True, "fit_prior": True, "class_prior": None}
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "mixed": (
        "MixedNB",
        {"numeric": "auto", "alpha": 1.0, "var_smoothing": 1e-9, "ddof": 0, "priors": None},
    ),
    "weighted": ("WeightedNB", {"max_pairs": 64}),
    "multinomial": ("MultinomialNB", _COUNT_DEFAULTS),
    "complement": ("ComplementNB", _COUNT_DEFAULTS | {"norm": False}),
    "bernoulli": ("BernoulliNB", _COUNT_DEFAULTS | {"binarize": 0.0}),
}


def _get_class_weight(data: TrainingData) -> Any:
    weights = dict(data.args.class_weight)
    if None in weights.values():
        if len(weights) > 1:
            raise InputError("--class-weight takes either balanced or weights, not both.")
        return "balanced"
    try:
        labels = pa.array(list(weights), pa.string()).cast(data.label_type).to_pylist()
    except pa.ArrowInvalid as error:
        raise InputError(f"--class-weight names no class: {error}") from None
    return dict(zip(labels, weights.values(), strict=True)) or None


def _build_spec(data: TrainingData) -> ModelSpec:
    name, defaults = _MODELS[data.model_name]
    flags = {key for _, keys in _MODELS.values() for key in keys}
    given = {k: v for k, v in vars(data.args).items() if k in flags and v is not None}
    if unsupported := [key.replace("_", "-") for key in given if key not in defaults]:
        raise InputError(f"--{unsupported[0]} does not apply to --model {data.model_name}.")
    shared = {"class_weight": _get_class_weight(data)}
    if data.first_index is None:
        shared["columns"] = data.likelihoods or None
    return SPECS[name](name, defaults | given | shared)


def _fit_model(data: TrainingData, spec: ModelSpec) -> tuple[Model, Metrics | None]:
    """Fit the model, and start again if later cells change the format of a column."""
    while True:
        try:
            if data.args.cv:
                return cross_validate(data, spec)
            with data.open_batches() as batches:
                return Model.fit_batches(spec, batches, data.args.n_jobs), None
        except InputError:
            if not data.revise_formats():
                raise
        except ValueError as error:
            raise InputError(f"{data.current_path}: {error}".removeprefix(": ")) from None


def run_command(args: Any) -> None:
    """Fit a model to files, save it, and report how they were read."""
    args.files = expand_paths(args.files)
    check_model_output(args.output, args.files)
    data = TrainingData(args)
    model, metrics = _fit_model(data, _build_spec(data))
    metadata = data.build_metadata()
    report = format_overview(model, metadata)
    if metrics:
        report += f"\n\n{args.cv}-fold cross-validation:\n\n{metrics.format_report()}"
    data.report_omissions()
    likelihoods = get_likelihoods(model, metadata)
    if free_text := [name for name, choice in likelihoods.items() if choice == TOKENS]:
        print_message(
            f"read {format_list(free_text)} as free text, by its words. The model file holds "
            "that vocabulary; pass a column to --ignore to leave it out."
        )
    for name, values in ({data.label: model.classes} | get_levels(model)).items():
        if similar := format_list(find_similar_values(values)):
            print_message(f"column {quote_value(name)} has {similar}, which count as different.")
    save_model(model, metadata, args.output)
    print_result(report)
