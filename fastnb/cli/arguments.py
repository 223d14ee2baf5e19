"""The commands, their flags and their help."""

import argparse
import textwrap
from typing import Any

from fastnb import __version__

NUMERIC = ("auto", "gaussian", "binned", "categorical")
LIKELIHOODS = (*NUMERIC, "bernoulli", "poisson", "multinomial", "tokens", "ignore")
_FILES_HELP = "a table, or a directory of Parquet files; - is delimited text on standard input"


def _parse_separator(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one ASCII character, 'tab' or 'space'")
    return text


def _parse_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name


def _parse_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _parse_fold_count(text: str) -> int:
    if not 2 <= (count := _parse_count(text)) <= 100:
        raise argparse.ArgumentTypeError("give a number of folds from 2 to 100")
    return count


def _parse_likelihood(text: str) -> tuple[str, str]:
    name, _, likelihood = text.rpartition("=")
    if not name or likelihood not in LIKELIHOODS:
        raise argparse.ArgumentTypeError(f"give NAME= and one of {', '.join(LIKELIHOODS)}")
    return name, likelihood


def _parse_numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers, such as 0.3,0.7") from None


def _parse_class_weight(text: str) -> tuple[str, float | None]:
    if text == "balanced":
        return text, None
    label, _, weight = text.rpartition("=")
    if not label or len(weights := _parse_numbers(weight)) != 1:
        raise argparse.ArgumentTypeError("give balanced, or LABEL=W such as fraud=10")
    return label, weights[0]


def _parse_matrix(text: str) -> list[list[float]]:
    return [_parse_numbers(row) for row in text.replace(";", "/").split("/")]


def _add_repeatable_flag(
    group: Any, flag: str, metavar: str, description: str, **options: Any
) -> None:
    group.add_argument(
        flag,
        action="append",
        default=[],
        metavar=metavar,
        help=f"{description} (repeatable)",
        **options,
    )


def _add_input_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=_FILES_HELP)
    parser.add_argument("--n-jobs", type=int, metavar="N", help="cores to use (default: all)")
    group = parser.add_argument_group("reading files")
    add = group.add_argument
    add("--sep", type=_parse_separator, metavar="CHAR", help="the separator (default: detected)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date like 01/02/2024")
    add("--encoding", type=_parse_encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    _add_repeatable_flag(
        group, "--na", "TEXT", "a cell that means missing, beside NA, ? and the like"
    )
    add("--no-default-na", action="store_true", help="NA, ? and the like are ordinary values")
    add("--no-header", action="store_true", help="name the columns column1, column2...")
    add("--no-quotes", action="store_true", help="a quotation mark is an ordinary character")
    add("--backslash-escapes", action="store_true", help='\\" is a quotation mark, as in Spark')
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: detected)")
    add("--skip", type=_parse_count, metavar="N", help="the number of lines above the table")


def _add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", metavar="COLUMN", help="the documents, for a saved TextNB")
    _add_input_flags(parser)


def _add_label_flags(parser: argparse.ArgumentParser, note: str) -> None:
    parser.add_argument("--label", metavar="COLUMN", help=f"the column of classes ({note})")
    parser.add_argument(
        "--drop-unlabelled", action="store_true", help="leave out rows whose label is missing"
    )


def _add_fit_flags(parser: argparse.ArgumentParser) -> None:
    _add_label_flags(parser, "optional for ARFF and LIBSVM")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model to write")
    parser.add_argument(
        "--cv",
        type=_parse_fold_count,
        metavar="K",
        help="also print K-fold cross-validated metrics",
    )
    group = parser.add_argument_group("columns")
    _add_repeatable_flag(group, "--ignore", "COLUMN", "a column to leave out")
    _add_repeatable_flag(
        group, "--text", "COLUMN", "a column to read as text, whatever it looks like"
    )
    _add_repeatable_flag(
        group, "--column", "NAME=LIKELIHOOD", ", ".join(LIKELIHOODS), type=_parse_likelihood
    )
    group.add_argument("--weight", metavar="COLUMN", help="the column of row weights")
    group = parser.add_argument_group("the model, as in MixedNB and WeightedNB")
    add = group.add_argument
    models = "mixed", "weighted", "multinomial", "complement", "bernoulli"
    add("--model", choices=models, help="default: mixed; the last three are for LIBSVM files")
    description = "balanced, or a class's weight as LABEL=W"
    _add_repeatable_flag(group, "--class-weight", "LABEL=W", description, type=_parse_class_weight)
    add("--max-pairs", type=_parse_count, metavar="N", help="of --model weighted (default: 64)")
    add("--numeric", choices=NUMERIC, help="for numbers (default: auto)")
    add("--alpha", type=float, help="added to every count (default: 1)")
    add("--var-smoothing", type=float, metavar="SHARE", help="of each variance (default: 1e-9)")
    add("--ddof", type=float, help="1 for the sample variance (default: 0)")
    add("--priors", type=_parse_numbers, metavar="P,P...", help="in the order of the sorted labels")
    _add_input_flags(parser)


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""

    def build_help(summary: str, examples: list[str]) -> dict[str, Any]:
        return {
            "description": textwrap.fill(summary[0].upper() + summary[1:] + "."),
            "epilog": "examples:" + "".join(f"\n  fastnb {example}" for example in examples),
            "formatter_class": argparse.RawDescriptionHelpFormatter,
        }

    parser = argparse.ArgumentParser(prog="fastnb")
    parser.add_argument("--version", action="version", version=f"fastnb {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    first_examples = []

    def add_command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        lines = [f"{name} {example}".strip() for example in examples or [""]]
        first_examples.append(lines[0])
        return commands.add_parser(name, help=summary, **build_help(summary, lines))

    def add_model_command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        subparser = add_command(name, summary, *examples)
        subparser.add_argument("model", metavar="MODEL", help="a model file")
        return subparser

    _add_fit_flags(
        add_command(
            "fit",
            "fit a model from labelled files",
            "train.csv --label income -o model.fnb",
            "2023.csv.gz 2024.csv.gz --label churn --ignore id --column visits=poisson -o m.fnb",
            "adult.data --no-header --label 15 -o model.fnb",
        )
    )

    predict = add_model_command(
        "predict",
        "write a prediction for each row",
        "model.fnb new.parquet -o scored.csv --proba --keep id",
        "model.fnb new.csv | head",
    )
    predict.add_argument(
        "-o", "--output", metavar="FILE", help=".csv, .tsv or .parquet (default: standard output)"
    )
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    predict.add_argument(
        "--top-k", type=_parse_count, metavar="K", help="add the K most probable classes"
    )
    predict.add_argument(
        "--costs",
        type=_parse_matrix,
        metavar="C,C/C,C",
        help="predict the least expected cost; a row for each true class, such as 0,1/5,0",
    )
    _add_repeatable_flag(predict, "--keep", "COLUMN", "a column to copy to the output")
    _add_scoring_flags(predict)

    evaluate = add_model_command(
        "evaluate",
        "measure a model on labelled files",
        "model.fnb test.csv",
        "model.fnb test.csv --json",
    )
    _add_label_flags(evaluate, "default: as in fit")
    evaluate.add_argument("--json", action="store_true", help="print JSON, for scripts")
    _add_scoring_flags(evaluate)

    explain = add_model_command(
        "explain", "explain one row's prediction", "model.fnb new.csv --row 7"
    )
    explain.add_argument(
        "--row",
        type=_parse_count,
        default=1,
        metavar="N",
        help="1 is the first row of data (default)",
    )
    _add_scoring_flags(explain)

    add_model_command("show", "print a model's priors and tables", "model.fnb")

    merge = add_command("merge", "merge models fitted on different rows", "a.fnb b.fnb -o all.fnb")
    merge.add_argument("models", nargs="+", metavar="MODEL", help="model files")
    merge.add_argument("-o", "--output", required=True, metavar="MODEL", help="the model to write")

    export = add_model_command(
        "export",
        "write a model as an ONNX graph or an SQL query",
        "model.fnb -o model.onnx",
        "model.fnb -o model.sql --table customers --dialect postgres --keep id",
    )
    export.add_argument("-o", "--output", required=True, metavar="FILE", help=".onnx or .sql")
    add = export.add_argument_group("SQL, as in to_sql").add_argument
    add("--table", metavar="NAME", help="the table to score (default: data)")
    add("--dialect", metavar="NAME", help="default: duckdb")
    add("--keep", action="append", metavar="COLUMN", help="a column to copy (repeatable)")

    add_command("demo", "run an example, then time a million rows beside scikit-learn")
    add_command("warmup", "compile into the cache any kernel that the install lacks")
    vars(parser).update(build_help("naive Bayes on files of any size", first_examples))
    return parser
