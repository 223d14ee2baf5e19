"""Export a fitted model as an ONNX graph or a SQL query. Requires the extra ``export``."""

from importlib.util import find_spec

for _name in ("onnx", "sqlglot"):
    if find_spec(_name) is None:
        raise ModuleNotFoundError(
            "Export needs the extra fastnb[export]. In a clone of it, run: pip install '.[export]'",
            name=_name,
        )
