"""Public data, fetched from a pinned commit and checked against a digest. None of it ships with cotlen."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import polars as pl

from cotlen.data import reasoning_sources
from cotlen.errors import CotlenError, require
from cotlen.utils.files import write_atomically
from cotlen.utils.paths import get_home_directory

MODELS = (
    *("claude-3-opus-20240229", "cohere-command-r-plus", "gemini-1.0-pro", "gemini-1.5-pro-preview-0409"),
    *("gpt-35-turbo", "gpt-4", "llama-2-7b-chat", "llama-2-70b-chat", "mistral-large"),
)
MIXED_EXAM = "comprehensive-100"  # ten questions from each of the other exams
_EXAMS = (
    "aqua-rat arc-challenge-test hellaswag_val logiqa-en lsat-ar lsat-lr lsat-rc medmcqa-dev sat-en sat-math"
)
_MODEL_EXAM_PAIRS = [(model, MIXED_EXAM) for model in MODELS] + [
    ("gpt-35-turbo", f"{exam}-100") for exam in _EXAMS.split()
]
_GRPO_LOG_NAMES = {  # the fifth log repeats the first
    "plain": "ch06_rlvr_grpo_original_no_kl",
    "with clipping": "7_4_plus_clip_ratio",
    "with KL": "7_5_plus_kl",
    "with a format reward": "7_6_plus_format_reward",
}


@dataclass(frozen=True)
class Source:
    repository: str  # on GitHub
    commit: str
    paths: tuple[str, ...]
    digest: str  # of the files, in order
    convert: Callable[[dict[str, bytes]], pl.DataFrame]


def _convert_responses(files: dict[str, bytes]) -> pl.DataFrame:
    fields = {"id": pl.Int64, "source": pl.String, "source_id": pl.String, "answer": pl.String}
    exams = pl.concat(
        pl.read_ndjson(content, schema=fields).with_columns(dataset=pl.lit(Path(path).stem))
        for path, content in files.items()
        if path.endswith(".jsonl")
    ).rename({"id": "question_id", "source": "source_dataset", "answer": "gold"})
    responses = pl.concat(
        pl.read_csv(data, infer_schema=False) for path, data in files.items() if path.endswith(".csv")
    )
    return responses.select(
        model="Model Name",
        dataset="Exam Name",
        question_id=pl.col("Problem ID").cast(pl.Int64),
        temperature=pl.col("Temperature").cast(pl.Float64),
        sample=pl.col("Response ID").cast(pl.Int64),
        response=pl.col("Text").fill_null(""),
    ).join(exams, on=["dataset", "question_id"], maintain_order="left")


def _convert_grpo_logs(files: dict[str, bytes]) -> pl.DataFrame:
    return pl.concat(
        pl.read_csv(content).select(
            model=pl.lit(name), update="step", reward="reward_avg", length="avg_response_len"
        )
        for name, content in zip(_GRPO_LOG_NAMES, files.values(), strict=True)
    )


_AUTOTTS = Source(
    "zhengkid/AutoTTS",
    "3cd98d12c7cb999afc5c21381f22ea5811ac6c05",
    reasoning_sources.AUTOTTS_PATHS,
    "973b4c162763386f5f9bf5081f6a7bd365f863cb590d59b001601dcdcc7aa6af",
    reasoning_sources.convert_forced_answers,
)

SOURCES = {
    "renze-guven": Source(
        "matthewrenze/jhu-llm-temperature",
        "b00cfb652897e8bdc28c63234def9b490fa84cfb",
        (
            *(f"data/exams/{exam}.jsonl" for exam in dict.fromkeys(exam for _, exam in _MODEL_EXAM_PAIRS)),
            *(
                f"data/responses/{model} - chain_of_thought - {exam} - temp-{tenths / 10}.csv"
                for model, exam in _MODEL_EXAM_PAIRS
                for tenths in range(5, 11)
            ),
        ),
        "8acb9dda9e2a61f2bbcf775af0de730bd4a29f9ec447cb8f25340715d9c236b8",
        _convert_responses,
    ),
    "grpo-logs": Source(
        "rasbt/reasoning-from-scratch",
        "f79c9cd0ae7d824aa4e9a9bc2ca4a85167f81958",
        tuple(f"ch07/02_logs/{name}_metrics.csv" for name in _GRPO_LOG_NAMES.values()),
        "ef3a0c928ff8d770354499ac93acb1d5f0bc9efccb6cad315ead1c30dd5e71af",
        _convert_grpo_logs,
    ),
    "autotts": _AUTOTTS,
    "autotts-unlimited": replace(_AUTOTTS, convert=reasoning_sources.convert_unlimited_answers),
    "autotts-probes": replace(_AUTOTTS, convert=reasoning_sources.convert_probes),
    "boinf": Source(
        "jkomiyama/BoInf-code-publish",
        "fbcb0970b0e235e9e5d8d7f5f1a6c81fe96d259c",
        reasoning_sources.BOINF_PATHS,
        "dd1ec1ad5df18f4d580187d6d9cca59db089da43d3f48b81a2549dd810757583",
        reasoning_sources.convert_final_answers,
    ),
}


def fetch_dataset(name: str, origin: str | None = None) -> Path:
    """Download the data set `name` into the store, and return the path of its Parquet file.

    `origin` is a local clone or a URL to read instead of GitHub.
    """
    require(name in SOURCES, f"unknown data {name!r}; choose from {', '.join(SOURCES)}")
    source = SOURCES[name]
    target = get_home_directory() / "data" / f"{name}.parquet"
    if target.exists():
        try:
            pl.read_parquet(target)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise CotlenError(f"{target} is damaged; delete it and run `cotlen fetch {name}`") from None
        return target
    base_url = origin or f"https://raw.githubusercontent.com/{source.repository}/{source.commit}"
    base_url = (
        base_url.rstrip("/")
        if base_url.startswith(("http://", "https://"))
        else Path(base_url).absolute().as_uri()
    )

    def download_file(path: str) -> bytes:
        try:
            with urlopen(f"{base_url}/{quote(path)}", timeout=60) as response:
                return response.read()
        except (OSError, HTTPException) as error:
            raise CotlenError(
                f"cannot get {path} from {base_url} ({error}); `cotlen fetch --from` takes a clone"
            ) from None

    with ThreadPoolExecutor(4) as pool:
        files = dict(zip(source.paths, pool.map(download_file, source.paths), strict=True))
    require(
        sha256(b"".join(files.values())).hexdigest() == source.digest,
        f"the files at {base_url} are not those of commit {source.commit[:8]}; check it out with core.autocrlf off",
    )
    with write_atomically(target) as temporary_path:
        source.convert(files).write_parquet(temporary_path)
    return target
