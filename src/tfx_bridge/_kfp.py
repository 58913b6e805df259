import importlib.util


def require_kfp(needed_by: str) -> None:
    """Raises an ImportError that names the extra to install if KFP's SDK is missing."""
    if importlib.util.find_spec("kfp") is None:
        raise ImportError(
            f"{needed_by} needs kfp, which is not installed. Install tfx-bridge with its [kfp] "
            'extra: in a checkout, pip install -c constraints/tfx-1.21.txt ".[tfx,kfp]"'
        )
