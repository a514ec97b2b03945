"""From a folder, or a name on the Hugging Face hub, to a sentence encoder.

Only settings, a tokenizer and an ONNX graph are read, so no code of the publisher's is ever run.
"""

import json
import logging
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from manyclass._core.errors import InputError
from manyclass._core.extras import MissingExtraError
from manyclass._core.wording import listed, quoted
from manyclass._features.sentences.encoder import (
    MOST_TOKENS,
    POOLED_OUTPUT,
    Pooling,
    SentenceEncoder,
    outputs,
    unusable,
)
from manyclass._features.sentences.graph import is_external, library, parts_of_kind, started

_log = logging.getLogger("manyclass.encode")

_Files = Callable[[str], Path | None]  # From a file's name to its path, if there is such a file.

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_TOKENIZER = "tokenizer.json"
_GRAPHS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_LARGEST_GRAPH = 2**31 - 2**24  # Protocol buffers end at 2 GiB.
_USUAL_TOKENS = 512
_POOLING_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
# These families ask for a prefix in their model cards, and not in their settings.
_PREFIXES = {
    r"\be5-(small|base|large)\b(?!.*instruct)": "query: ",
    r"\bnomic-embed-text\b": "classification: ",
}
_EXPORT = "optimum-cli export onnx --model {} FOLDER"


def load_sentence_encoder(source: str | os.PathLike[str], n_threads: int = 0) -> SentenceEncoder:
    """A folder wins over a name on the hub, and needs no network."""
    if not isinstance(source, str | os.PathLike) or not str(source):
        raise InputError(f"encoder must be a name on the hub or a folder, not {source!r}.")
    library("onnxruntime"), library("tokenizers"), library("onnx")  # Before any download.
    name, folder = os.fspath(source), Path(source).expanduser()
    if is_folder := folder.is_dir():
        files, short = partial(_in_folder, folder), folder.resolve().name
    elif isinstance(source, str) and _HUB_NAME.fullmatch(name) and not folder.exists():
        files, short = partial(_on_hub, name), name
    else:
        raise InputError(
            f"The encoder {quoted(name)} is neither a folder nor a name on the Hugging Face hub. "
            "Give the folder that holds tokenizer.json, or a name with its owner, such as "
            "Xenova/all-MiniLM-L6-v2."
        )
    _log.info("loading the encoder %s", name)
    try:
        found = _read(name, short, files, files if is_folder else None, n_threads)
        found.check_tokenizer()
        return found
    except (InputError, MissingExtraError, MemoryError, OSError):
        raise
    except Exception as error:  # Settings of any shape, and the libraries' errors.
        raise unusable(name, error) from None


def _read(
    name: str, short: str, files: _Files, settings: _Files | None, n_threads: int
) -> SentenceEncoder:
    if (tokenizer := files(_TOKENIZER)) is None:
        raise InputError(
            f"The encoder {name} has no tokenizer.json. Export it again, and give that folder: "
            + _EXPORT.format(name)
        )
    graph, config = _graph(name, files), _json(files, "config.json")
    original = str(config.get("_name_or_path", ""))
    settings = settings or _with_settings(files, original)
    width, is_pooled, takes_batches = _probed(started(graph, n_threads))
    pooling: Pooling
    pooling, pools_prefix = ("graph", True) if is_pooled else _pooling(name, settings)
    sentences = _json(settings, "sentence_bert_config.json")
    return SentenceEncoder(
        short,
        np.frombuffer(graph, np.uint8),
        np.frombuffer(tokenizer.read_text("utf-8-sig").encode(), np.uint8),
        width,
        pooling,
        _max_tokens(sentences, _json(files, "tokenizer_config.json"), config),
        _prefix(_json(settings, "config_sentence_transformers.json"), f"{short}\n{original}"),
        pools_prefix,
        bool(sentences.get("do_lower_case")),
        takes_batches,
    )


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _on_hub(repository: str, name: str) -> Path | None:
    hub, errors = library("huggingface_hub"), library("huggingface_hub.errors")
    try:
        return Path(hub.hf_hub_download(repository, name))
    except errors.LocalEntryNotFoundError as error:  # It says so too if the hub is out of reach.
        if hub.try_to_load_from_cache(repository, name) is not None:
            return None  # An earlier run found that there is no such file.
        reason = error.__cause__ or error
    except errors.EntryNotFoundError:
        return None
    except errors.HfHubHTTPError as error:
        reason = error
    # A mirror of the hub says no more than 404. The tokenizer, asked for first, proves the name.
    if name != _TOKENIZER and getattr(getattr(reason, "response", None), "status_code", 0) == 404:
        return None
    raise InputError(
        f"The encoder {repository} is no folder here, and its {name} cannot be downloaded from the "
        f"Hugging Face hub ({str(reason).strip().splitlines()[0]}). Check the name and the "
        "network, log in with 'hf auth login' if it is private, or give a folder that holds it."
    )


def _with_settings(files: _Files, original: str) -> _Files:
    """An ONNX copy, such as Xenova's, leaves its pooling and length in the original's files."""
    if _HUB_NAME.fullmatch(original) and not files("modules.json"):
        try:
            if _on_hub(original, "modules.json"):
                return partial(_on_hub, original)
        except InputError:
            warnings.warn(
                f"The encoder is a copy of {original}, whose settings cannot be downloaded. It "
                "takes the mean of its tokens' vectors, which may not be what its makers meant.",
                stacklevel=1,
            )
    return files


def _json(files: _Files, name: str) -> Any:
    if (path := files(name)) is None:
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Restore it, or fetch it again.") from None


def _graph(name: str, files: _Files) -> bytes:
    """With the weights that lie in files beside it."""
    for place in _GRAPHS:
        if path := files(place):
            break
    else:
        raise InputError(
            f"The encoder {name} has no ONNX weights (onnx/model.onnx or model.onnx). Give a copy "
            f"that has, as Xenova/{Path(name).name} on the hub may. Or export it where PyTorch is "
            f"installed, and give that folder: {_EXPORT.format(name)}"
        )
    graph = path.read_bytes()
    if graph.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} only points to the weights. Fetch them with 'git lfs pull'.")
    model, n_bytes = library("onnx").load_model_from_string(graph), len(graph)
    external = list(filter(is_external, parts_of_kind(model, "TensorProto")))
    for tensor in external:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        is_beside = re.fullmatch(r"\w[\w.-]*", location)
        if not (data := is_beside and files(place.removesuffix(Path(place).name) + location)):
            raise ValueError(f"its weights are in {quoted(location)}, which is not beside {place}")
        start = int(entries.get("offset", 0))
        size = int(entries.get("length", data.stat().st_size - start))
        if (n_bytes := n_bytes + size) > _LARGEST_GRAPH:
            raise ValueError("it is larger than the limit of 2 GB")
        tensor.raw_data = np.fromfile(data, np.uint8, size, offset=start).tobytes()
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model.SerializeToString() if external else graph


def _probed(session: Any) -> tuple[int, bool, bool]:
    """The vectors' width, whether the graph pools, and whether it keeps a batch's texts apart."""
    names = [each.name for each in session.get_outputs()]
    if names[0] == "logits":
        raise ValueError("it gives the scores of a task, and no vectors")
    tokens = np.arange(32).reshape(4, 8) ** 2 // 7 % 4  # Any vocabulary has these.
    tokens[0] = 0
    run = partial(outputs, session, is_pooled=POOLED_OUTPUT in names)
    alone = np.concatenate([run(row[None]) for row in tokens])
    rows = session.get_inputs()[0].shape[:1]
    takes_batches = rows != [1] and np.allclose(run(tokens), alone, 0, 1e-5 * abs(alone).max())
    return alone.shape[-1], alone.ndim == 2, bool(takes_batches)


def _pooling(name: str, settings: _Files) -> tuple[Pooling, bool]:
    """And whether it takes in the prefix. With no settings, the mean is usual."""
    folders = {m["type"].rpartition(".")[2]: m["path"] for m in _json(settings, "modules.json")}
    config = _json(settings, f"{Path(folders.get('Pooling', '1_Pooling')).name}/config.json")
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")]
    modes = config.get("pooling_mode") or flagged or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    mode = modes[0].removesuffix("_sqrt_len_tokens")  # A factor, which the unit length undoes.
    others = sorted(folders.keys() - {"Transformer", "Pooling", "Normalize", "Dropout"})
    if others or modes[1:] or mode not in get_args(Pooling):
        raise InputError(
            f"The encoder {name} has steps that its ONNX graph lacks ({listed(others or modes)}). "
            "Export it whole, and give that folder: "
            + _EXPORT.format(f"{name} --library-name sentence_transformers")
        )
    return cast(Pooling, mode), bool(config.get("include_prompt", True))


def _max_tokens(sentences: Any, tokenizer: Any, config: Any) -> int:
    """A tokenizer without a limit states a vast one."""
    if own := sentences.get("max_seq_length"):
        return min(int(own), MOST_TOKENS)
    places = config.get("max_position_embeddings")
    if places and config.get("model_type", "").endswith(("roberta", "mpnet", "camembert")):
        places -= 2  # They number the places from 2.
    stated = [int(n) for n in (tokenizer.get("model_max_length"), places) if n and 0 < n < 10**9]
    return min(min(stated, default=_USUAL_TOKENS), MOST_TOKENS)


def _prefix(config: Any, names: str) -> str:
    prompts = {key.lower(): text for key, text in (config.get("prompts") or {}).items()}
    for use in (str(config.get("default_prompt_name")).lower(), "classification", "query"):
        if prompts.get(use):
            return str(prompts[use])
    return next((text for kin, text in _PREFIXES.items() if re.search(kin, names, re.I)), "")
