"""Length-Filtered Vote on models that we sample (Section 5.2, Figures 5c and 5d)."""

from dataclasses import replace

from cotlen.jobs.sampling import SampleJob
from cotlen.studies import llms
from cotlen.studies.base import Study
from cotlen.studies.profiles import Profile
from cotlen.studies.vote_claims import FILTERED_VOTE_WINS, evaluate_votes


def build_jobs(profile: Profile) -> list[SampleJob]:
    """The paper gives neither the size of its GPQA subset nor its sample count, so those are ours."""
    if profile == "smoke":
        return llms.build_jobs(profile)
    if profile == "laptop":
        return llms.build_smollm_jobs()
    qwen_job = llms.build_qwen_job("7B", "gpqa", sample_count=60, question_count=100)
    if profile == "gpu":
        return [qwen_job]
    llama_sampling = replace(qwen_job.sampling, model="meta-llama/Meta-Llama-3-8B-Instruct")
    return [replace(qwen_job, model="LLaMA3-8B", sampling=llama_sampling), qwen_job]


STUDY = Study(
    build_jobs,
    evaluate_votes,
    claims=(FILTERED_VOTE_WINS,),
    downloads="models",
    paper_models="LLaMA3-8B and Qwen2.5-7B on GPQA",
)
