"""Encode and decode a model as a JSON manifest and raw arrays."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import fastnb
from fastnb.inputs.columns import KINDS, TEXT
from fastnb.inputs.schema import Schema
from fastnb.inputs.sparse import MAX_WIDTH
from fastnb.likelihoods.base import check_n_jobs
from fastnb.model.edited import EditedModel, list_override_shapes
from fastnb.model.identifiers import ROWS_BLOCK
from fastnb.model.mixed import MixedSpec
from fastnb.model.model import Model
from fastnb.model.registry import SPECS
from fastnb.model.spec import ModelSpec
from fastnb.model.weighted import WeightedSpec
from fastnb.model_file import values
from fastnb.model_file.blocks import CODECS, BlockContext, encode_errors, pop_errors
from fastnb.model_file.checks import (
    InvalidModelFileError,
    MemberReader,
    UnsupportedVersionError,
    encode_array,
    pop_field,
    reject_unknown_keys,
    require,
)
from fastnb.model_file.container import MANIFEST
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.rounding import WEIGHT_ERRORS_BLOCK, WeightErrors
from fastnb.statistics.rows import RowStatistics

VERSION = 2
_ROW_WEIGHT_KEYS = "weight_norm", "min_weight"
_NULL = type(None)


class Contents(NamedTuple):
    """The contents of a model file."""

    model: Model
    n_jobs: int | None
    notes: dict[str, Any]


def _list_block_contexts(
    spec: ModelSpec, schema: Schema, class_counts: np.ndarray, version: int = VERSION
) -> dict[str, BlockContext]:
    """The blocks that a spec keeps for these columns."""
    blocks = {}
    for likelihood, columns, names in spec.list_blocks(schema):
        labels: Any = schema.names or range(schema.width)
        labels = labels if columns is None else list(map(schema.get_label, columns))
        min_codes = getattr(likelihood, "min_categories", None) or 1
        inferred_text = getattr(likelihood, "inferred_text", ())
        for name, kind in zip(names, likelihood.statistics_types, strict=True):
            blocks[name] = BlockContext(
                name,
                kind,
                columns,
                labels,
                class_counts,
                min_codes,
                inferred_text,
                version,
                getattr(likelihood, "text_columns", ()),
            )
    return blocks


def _convert_to_list(columns: np.ndarray | None) -> list[int] | None:
    return None if columns is None else columns.tolist()


def encode_model(contents: Contents) -> dict[str, bytes]:
    """The members of a model's file, the manifest first."""
    model, n_jobs, notes = contents
    spec, (schema, classes, class_counts, blocks) = (
        model.spec,
        model.spec.prepare_export(model.statistics),
    )
    class_entry, members = values.encode_classes(classes)
    members["class_weight"] = encode_array(class_counts, np.float64)
    contexts, entries = _list_block_contexts(spec, schema, class_counts), []
    for name, (statistics, columns) in blocks.items():
        if name == WEIGHT_ERRORS_BLOCK:
            members[f"{name}/errors"] = encode_errors(statistics)["errors"]
        if name in (ROWS_BLOCK, WEIGHT_ERRORS_BLOCK):
            continue
        is_consistent = name in contexts and _convert_to_list(columns) == _convert_to_list(
            contexts[name].columns
        )
        require(is_consistent, f"the columns of {name} do not follow from the parameters")
        codec = CODECS[type(statistics)]
        fields, arrays = codec.write(statistics, contexts[name])
        entries.append(
            {"name": name, "kind": codec.name, "columns": _convert_to_list(columns), **fields}
        )
        members |= {f"{name}/{part}": data for part, data in arrays.items()}
    names = schema.names and [values.encode_value(n, "the column name") for n in schema.names]
    manifest: dict[str, Any] = {
        "version": VERSION,
        "written_by": fastnb.__version__,
        "estimator": spec.name,
        "params": {name: values.encode_parameter(v) for name, v in spec.export_params().items()},
        "epsilon": (spec.options or {}).get("epsilon"),
        "n_jobs": None if check_n_jobs(n_jobs) is None else int(n_jobs),  # type: ignore[arg-type]
        "columns": {"count": int(schema.width), "names": names, "kinds": schema.kinds},
        "classes": class_entry,
        "blocks": entries,
        "notes": notes,
    }
    if model.has_declared_classes:
        manifest["has_declared_classes"] = True
    if model.overrides:
        manifest["overrides"] = sorted(model.overrides)
        for name in manifest["overrides"]:
            members[f"overrides/{name}"] = encode_array(model.overrides[name], np.float64)
    if schema.discarded:
        manifest["columns"]["discarded"] = sorted(schema.discarded)
    if schema.free_text:
        manifest["columns"]["free_text"] = sorted(schema.free_text)
    if ROWS_BLOCK in blocks:
        rows: Any = blocks[ROWS_BLOCK].statistics
        manifest["rows"] = {key: getattr(rows, key) for key in (*_ROW_WEIGHT_KEYS, "is_version_1")}
    try:
        text = json.dumps(manifest, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidModelFileError(f"its notes or levels are not JSON ({error})") from None
    return {MANIFEST: text.encode(errors="surrogatepass"), **members}


def _pop_column_set(entry: Any, key: str, width: int) -> frozenset[int]:
    indices = pop_field(entry, key, list) if key in entry else []
    require(all(type(j) is int and 0 <= j < width for j in indices), f"{key!r} is out of range")
    return frozenset(indices)


def _read_schema(entry: Any, mixed: bool) -> Schema:
    width, names = pop_field(entry, "count", int), pop_field(entry, "names", list, _NULL)
    kinds = pop_field(entry, "kinds", list if mixed else _NULL)
    require(1 <= width <= MAX_WIDTH, "the number of columns is out of range")
    if names is not None:
        names = tuple(values.decode_values(names))
        is_valid = len(set(names)) == width if mixed else set(map(type, names)) == {str}
        require(is_valid and len(names) == width, "the names do not suit the columns")
    if mixed:
        known = all(kind is None or kind in KINDS for kind in kinds)
        require(known and len(kinds) == width, "the kinds do not suit the columns")
    discarded, free_text = (
        _pop_column_set(entry, key, width) if mixed else frozenset()
        for key in ("discarded", "free_text")
    )
    require(all(kinds[j] == TEXT for j in free_text), "'free_text' has a column that is not text")
    reject_unknown_keys(entry)
    return Schema(width, names, kinds and tuple(kinds), discarded, free_text)


def _read_row_statistics(manifest: Any, version: int, total_weight: float) -> RowStatistics:
    if version == 1:  # it has no norm, so later batches treat its rows as having weight 1
        return RowStatistics(math.sqrt(total_weight), 1.0, is_version_1=True)
    entry = pop_field(manifest, "rows", dict)
    norm, min_weight = (pop_field(entry, key, float) for key in _ROW_WEIGHT_KEYS)
    require(0 <= norm < math.inf and 0 <= min_weight < math.inf, "a weight in 'rows' is invalid")
    is_version_1 = pop_field(entry, "is_version_1", bool)
    reject_unknown_keys(entry)
    return RowStatistics(norm, min_weight, is_version_1=is_version_1)


def _read_spec(manifest: Any) -> ModelSpec:
    name, stored = pop_field(manifest, "estimator", str), pop_field(manifest, "params", dict)
    require(name in SPECS, f"this release has no estimator {name[:50]!r}")
    params = {key: values.decode_parameter(key, value) for key, value in stored.items()}
    epsilon = pop_field(manifest, "epsilon", float, _NULL)
    spec = SPECS[name](name, params, None if epsilon is None else {"epsilon": epsilon})
    require(params.keys() <= spec.params.keys(), f"a parameter is not one of {name}'s")
    return spec


def _read_blocks(
    entries: list[Any], contexts: dict[str, BlockContext], members: MemberReader
) -> dict[str, Any]:
    names = [pop_field(entry, "name", str) for entry in entries]
    require(sorted(names) == sorted(contexts), f"the parameters need the blocks {sorted(contexts)}")
    blocks = {}
    for name, entry in zip(names, entries, strict=True):
        block, codec = contexts[name], CODECS[contexts[name].kind]
        require(pop_field(entry, "kind", str) == codec.name, f"{name} must hold {codec.name}")
        is_consistent = pop_field(entry, "columns", list, _NULL) == _convert_to_list(block.columns)
        require(is_consistent, f"the columns of {name} do not follow from the parameters")
        statistics = codec.read(entry, members, block)
        require(
            statistics.compute_limit_fraction(block.shape[0]) <= 1, f"{name} is past its size limit"
        )
        reject_unknown_keys(entry)
        blocks[name] = StatisticsBlock(statistics, block.columns)
    return blocks


def _read_model(
    manifest: Any, members: MemberReader, spec: ModelSpec, statistics: ModelStatistics
) -> Model:
    is_declared = "has_declared_classes" in manifest and pop_field(
        manifest, "has_declared_classes", bool
    )
    if "overrides" not in manifest:
        return Model(spec, statistics, is_declared)
    shapes, overrides = list_override_shapes(spec, statistics), {}
    for name in pop_field(manifest, "overrides", list):
        require(name in shapes, f"an override is not an attribute of {spec.name}")
        overrides[name] = members.pop_array(f"overrides/{name}", np.float64, *shapes[name])
    return EditedModel(spec, statistics, is_declared, overrides)


def _read_contents(members: MemberReader) -> Contents:
    manifest = json.loads(members.pop_bytes(MANIFEST).decode(errors="surrogatepass"))
    version = pop_field(manifest, "version", int)
    if version > VERSION:
        raise UnsupportedVersionError(
            f"its format version is {version}, not {VERSION}; upgrade fastnb"
        )
    require(version >= 1, f"there is no format version {version}")
    spec = _read_spec(manifest)
    schema = _read_schema(
        pop_field(manifest, "columns", dict), isinstance(spec, MixedSpec | WeightedSpec)
    )
    classes = values.decode_classes(pop_field(manifest, "classes", dict), members)
    class_counts = members.pop_counts("class_weight", len(classes))
    if schema.kinds is None:  # `check_shape` is linear in the width, which no list bounds yet
        n_bytes = sum(map(len, members.unread.values()))
        require(schema.width <= n_bytes, "there are more columns than statistics")
    spec.check_shape(len(classes), schema)
    spec.check_classes(classes)
    contexts = _list_block_contexts(spec, schema, class_counts, version)
    blocks = _read_blocks(pop_field(manifest, "blocks", list), contexts, members)
    if (errors := pop_errors(members, WEIGHT_ERRORS_BLOCK, len(classes))) is not None:
        blocks[WEIGHT_ERRORS_BLOCK] = StatisticsBlock(WeightErrors(errors))
    if spec.name == "MixedNB":
        rows = _read_row_statistics(manifest, version, float(class_counts.sum()))
        blocks[ROWS_BLOCK] = StatisticsBlock(rows)
        schema = schema._replace(infers_text=not rows.is_version_1)
    n_jobs = check_n_jobs(pop_field(manifest, "n_jobs", int, _NULL))
    notes = pop_field(manifest, "notes", dict)
    pop_field(manifest, "written_by", str)
    model = _read_model(
        manifest, members, spec, ModelStatistics(schema, classes, class_counts, blocks)
    )
    require(not members.unread, "a member belongs to no block")
    reject_unknown_keys(manifest)
    return Contents(model, n_jobs, notes)


def decode_model(members: Mapping[str, bytes]) -> Contents:
    """Decode and validate a model. No kernel runs."""
    try:
        return _read_contents(MemberReader(members))
    except UnsupportedVersionError:
        raise
    except KeyError as error:
        raise InvalidModelFileError(f"the parameter {error} is missing") from None
    except (OverflowError, RecursionError, TypeError, ValueError) as error:
        # The JSON parser and the specs raise their own exception types.
        raise InvalidModelFileError(str(error).rstrip(".")) from None
