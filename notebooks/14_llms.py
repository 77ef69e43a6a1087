# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (paper-section-2)=
# # The best length of real LLMs (the paper's Section 2, Figures 1c, 2a and 2b)
#
# So far our models were tiny, and we set the length of their chains ourselves. A real {term}`LLM` decides for itself how much to write. Does it
# have a {term}`best length` too? The paper says yes, and that this length is shorter for larger models and longer for harder questions.
#
# **In this chapter** you will learn how to measure the length of an LLM's {term}`response`, why watching lengths is weaker evidence than
# setting them, and what each kind of evidence shows.
#
# The page reads {term}`recorded tables <recorded table>` in about 10 seconds. Sampling the small models again takes about 45 minutes on two cores.

# %% tags=["parameters", "remove-input"]
profile = None  # the size at which to compute a study: "smoke", "laptop", "gpu" or "paper"
recompute = False  # the studies of LLMs are slow, so they are read from recorded tables unless this is set
models = []  # or sample these Hugging Face models, smallest first, in place of the small ones
dataset = "math500"  # for those models
questions = 100
samples = 20

# %% tags=["remove-input"]
from collections import Counter

import numpy as np
import polars as pl

from cotlen import claims, count_steps, results
from cotlen.analysis import summarize_model
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.data import get_question_indices
from cotlen.plots import plot_length_curves, plot_paper_difficulty
from cotlen.stats import format_quantity, within_question
from cotlen.studies import llms, public, response_claims

SHAPE_NAMES = {
    "inverted_u": "rises and then falls",
    "rising": "rises",
    "falling": "falls",
    "uneven": "varies in no one direction",
    "none": "shows no clear change",
    "unknown": "cannot be judged within questions",
}


def describe_shapes(model_summaries):
    counts = Counter(SHAPE_NAMES[model["shape"]] for model in model_summaries)
    if len(model_summaries) == 1:
        return next(iter(counts))
    return "; ".join(
        f"{shape} for {count} of {len(model_summaries)} models" for shape, count in counts.most_common()
    )


# %% tags=["remove-input"]
published = results.load("public", profile, recompute)
if models:
    sampled = results.compute_study(
        "llms", profile or "laptop", llms.build_custom_jobs(models, dataset, questions, samples)
    )
else:
    sampled = results.load("llms", profile, recompute)
scorecard_rows = summaries.collect_rows(
    published, sampled, results.load("reasoning"), claims=claims.LLM_LENGTH_CLAIM_IDS
)
summaries.display_llm_answer(scorecard_rows)

# %% [markdown]
# Brackets hold 95% {term}`confidence intervals <confidence interval>`, and a {term}`point <percentage point>` is the unit of a difference between two percentages.
# This chapter has the first and the last kind of evidence. {doc}`The chapter on reasoning models <18_reasoning_models>` has the budgets, and sets them beside the observed
# lengths of the same responses. The chapters between them test {doc}`the paper's statistics <15_is_the_u_real>`, {doc}`its vote <16_voting>` and {doc}`training by reward <17_grpo>`.
#
# ## What the paper did
#
# The paper takes four sizes of the Qwen2.5 family, from 1.5 to 72 billion weights. It asks each model every question of a science exam 60
# times. The model samples its words at random, so the 60 responses differ, in their length and in whether they are right. The paper sorts the responses into
# *bins* of similar length, computes the accuracy in each bin, and calls the most accurate bin the best length.
#
# We have not run Qwen2.5, which needs several large GPUs. We test the same claims on two other sources: about 113,000 published responses of nine well-known models, and
# our own samples from three small ones.
#
# (paper-appendix-d-2)=
# ## Measuring a response's length
#
# In the arithmetic task a {term}`step` had an exact meaning. An LLM writes free text, so the paper uses a simple rule: a step is a line that is not
# empty. This response has three.

# %%
response = """We add them.

4 + 5 = 9
The answer is 9."""
count_steps(response)

# %% [markdown]
# The rule is rough, since only one of those three lines does any arithmetic. Counting {term}`tokens <token>` would be no better a measure of steps, because a few large
# steps and many small ones can take the same number of tokens.
#
# (paper-figure-1c)=
# ## Observed lengths: nine models on one exam
#
# {cite:t}`renze2024` asked nine models the same 100 multiple-choice questions, up to 60 times each, and published the responses. Nobody told the
# models how much to write, so these are {term}`observed lengths <observed length>`. There are two ways to draw accuracy against them.
#
# Pooled
# : Put all responses together, and compute the accuracy at each length. This is the paper's way. It has a trap: hard questions get both long
#   responses and wrong ones. Difficulty is then a {term}`confounder`, which makes long responses look bad even if length does nothing.
#
# Within questions
# : Compare each response only with other responses to the *same* question, and average those comparisons. A question cannot be harder than itself,
#   so difficulty drops out.

# %% tags=["remove-input"]
exam_summaries = response_claims.summarize_models(published, public.ONE_EXAM)
display_figure(
    plot_length_curves(exam_summaries),
    caption="Accuracy against the length of a response, with a panel for each model. Grey squares pool all responses, and blue "
    "circles compare responses within questions. As length grows, accuracy within questions "
    f"{describe_shapes(exam_summaries)}. Up to 6,000 responses a model, and the bands are 95% intervals over questions. {published.origin}",
    alt="Accuracy against response length for nine models, pooled and within questions.",
)

# %% [markdown]
# Wherever a grey curve falls more steeply than its blue one, the extra fall comes from *which questions* get long responses. Even the blue curves show only an
# association. A response that has gone wrong may run on as the model tries to recover, and then the error causes the length.
#
# (paper-figure-2a)=
# (paper-table-3)=
# ### The best length, model by model
#
# The paper's Figure 2a and Table 3 give two numbers for each model: its best length, and how far that length's accuracy lies above that of the longest
# responses. The table gives both, computed in the paper's way and in ours. Ours works within questions. It also picks the best length on half of the
# questions and scores it on the other half, which is called *holding out*, so that a bin cannot win by luck and then be scored on the same luck. A held-out
# gap is negative when the length that won on one half loses to the longest on the other.
#
# Neither gap can be read off the figure. The paper's bins are five lines wide, and its last may hold a single response, so its gap is far larger than the fall of a grey curve.
# Ours uses the figure's bins, but scores each on only half of the questions. The last bin takes in all the longest responses, so an interval for the best length can reach
# beyond the figure's axis.

# %% tags=["remove-input"]
display_table(
    {
        "Model": model["model"],
        "Accuracy": format_quantity(model["accuracy"], "percent", 0),
        "Best length, paper's way": f"{start:.0f} to {format_quantity(start + 4, 'lines', 0)}",
        "Best length, our way": format_quantity(model["best_length"], "lines", 0),
        "Best minus longest, paper's way": format_quantity(model["paper"]["pooled"]["gap"], "points", 0),
        "Best minus longest, held out": format_quantity(model["held_out_gap"], "points", 0),
    }
    for model in exam_summaries
    for start in [model["paper"]["pooled"]["best"]["length"]]
)

# %% [markdown]
# To ask whether larger models peak earlier, we need two sizes of one family. Here that is Llama-2, at 7 and 70 billion weights. Both often fail to state
# an answer in a form that can be read, which counts as wrong.
#
# (paper-appendix-f)=
# ### More questions for one model
#
# With 100 questions the intervals are wide. The paper's Appendix F adds more exams, and so can we: the same source has GPT-3.5 on ten exams of 100 questions each.

# %% tags=["remove-input"]
(ten_exam_summary,) = response_claims.summarize_models(published, public.TEN_EXAMS)
display_figure(
    plot_length_curves([ten_exam_summary]),
    caption="Accuracy against response length for GPT-3.5 on ten exams, pooled (grey squares) and within questions (blue circles). "
    f"Within questions, accuracy {describe_shapes([ten_exam_summary])} as length grows: each further line changes it by "
    f"{format_quantity(ten_exam_summary['length_effect']['slope'], 'points')}. {ten_exam_summary['samples']:,} responses, and the bands "
    f"are 95% intervals over {ten_exam_summary['questions']} questions. {published.origin}",
    alt="Accuracy against response length for GPT-3.5 on ten exams, pooled and within questions.",
)

# %% [markdown]
# (paper-figure-2b)=
# (paper-figure-7)=
# (paper-table-4)=
# (paper-appendix-d-3)=
# (paper-appendix-d-4)=
# (paper-appendix-f-1)=
# ## Do harder questions need longer responses?
#
# An exam question has no count of additions to measure its {term}`difficulty`. The paper uses the model's *error rate* instead: the fraction of its responses to that
# question that are wrong. For each question it then finds the most accurate length, in bins of two lines, and plots that against the error rate.
# Questions that are always right or always wrong are left out, since no length is best for them.
#
# The correlation $r$ measures how closely the points follow a rising line, from 0 for not at all to 1 for exactly.

# %% tags=["remove-input"]
correlations = [model["paper"]["difficulty"]["r"] for model in exam_summaries]
display_figure(
    plot_paper_difficulty(exam_summaries),
    caption="Each question's best length against its error rate, with a panel for each model. A grey point is a question, and is larger "
    "where several coincide. The red line is the least-squares fit, with its 95% band. "
    f"Here r runs from {min(correlations):.2f} to {max(correlations):.2f}, and the paper reports 0.20 to 0.43. {published.origin}",
    alt="Each question's best length against its error rate, with a fitted line, for nine models.",
)

# %% [markdown]
# This looks like a reproduction. But {doc}`the next chapter <15_is_the_u_real>` gets the same rising line from simulated data in which length does nothing at all.
# So our verdict uses another test: we split the questions into thirds by difficulty, and compare the best length of the hardest third with that of the easiest.
#
# (paper-appendix-d-1)=
# ## Assigned lengths: a real experiment
#
# To learn what length *causes*, we must set it ourselves, as a medical trial assigns its treatments. If each response is told a length drawn at random, then
# neither a hard question nor an early mistake can have chosen it. That is an {term}`assigned length`. The authors' code does ask each response for a random number
# of steps, although the paper does not analyse the result as an experiment.
#
# We run this experiment on three SmolLM2 models, of 135 million, 360 million and 1.7 billion weights, and ask them for sums of six one-digit numbers. What we assign is the
# {term}`step size`: 5, 3, 2 or 1 additions a line. Models so small ignore a bare request, so each question comes after four worked examples at that step size. Here is one worked
# example of each.

# %% tags=["remove-input"]
for step_size in llms.STEP_SIZES:
    example = llms.build_example(llms.EXAMPLE_TERMS[0], step_size)
    print(f"{example.question}  ({example.steps} lines)\n{example.response}\n")

# %% [markdown]
# We count each response under the length that we *asked* for, whatever it then wrote, because only the request was random.
#
# Smaller steps make a response both more finely divided and longer. To tell those two apart we add a {term}`control`, with *filler*. Its examples have the same numbers of lines,
# but do all five additions in one of them, after repeating the line "Let me think." If length itself helps, the filler should help too.
#
# Six terms allow only five steps, which may be too few for errors to add up. So the largest model also gets sums of twelve terms, at 11, 4, 2 or 1 additions a line.
# In the captions, `sum-6` and `sum-12` name the two sets of questions.
#
# The experiment works only if the models obey, so the table under each figure first shows how often they did. It then gives the two ends of each grey curve, and their difference.


# %% tags=["remove-input"]
def estimate_pooled_gain(rows, curve):
    """Estimate the accuracy in the last bin of `curve` minus that in its first, with an interval over questions."""
    is_last = pl.col("requested_length") >= curve[-1]["bin"][0]
    rows = rows.filter(is_last | (pl.col("requested_length") <= curve[0]["bin"][1]))
    in_last_bin, correct = rows.select(is_last, "correct").to_numpy().T.astype(float)
    return within_question.fit_slope(
        np.zeros(len(rows), int), in_last_bin, correct, cluster=get_question_indices(rows)
    )


for profile_result in results.read_with_larger_profiles(sampled):
    for source in profile_result.samples["source"].unique(maintain_order=True):
        model_summaries = response_claims.summarize_models(profile_result, source)
        responses = profile_result.samples.filter(source=source)
        same_questions = profile_result.samples.filter(dataset=responses["dataset"][0])
        display_figure(
            plot_length_curves(model_summaries, requested=True),
            caption=f"Accuracy on the {source} questions against the number of lines requested, with a panel for each model. The pooled curve "
            "(grey squares) and the one within questions (blue circles) estimate the same thing here, because the requests were random. The blue one is left out where too few questions have both right and wrong responses. "
            f"As the request grows, accuracy {describe_shapes([model['requested'] for model in model_summaries])}. "
            f"Always giving the most common right answer would score about {format_quantity(response_claims.compute_chance_accuracy(same_questions), 'percent', 0)}. "
            f"The models gave {', '.join(format(model['samples'], ',') for model in model_summaries)} responses to "
            f"{', '.join(str(model['questions']) for model in model_summaries)} questions, with seed {profile_result.runs[0]['seed']}, "
            f"and the bands are 95% intervals over questions. {profile_result.origin}",
            alt=f"Accuracy on {source} against the length that was requested, a panel for each model.",
        )
        display_table(
            {
                "Model": model["model"],
                "Wrote exactly the lines requested": format_quantity(
                    model["requested"]["obedience"]["exact"], "percent", 0
                ),
                "Accuracy, fewest lines": format_quantity(curve[0]["pooled"], "percent", 0),
                "Accuracy, most lines": format_quantity(curve[-1]["pooled"], "percent", 0),
                "Most minus fewest": format_quantity(
                    estimate_pooled_gain(responses.filter(model=model["model"]), curve), "points", 0
                ),
            }
            for model in model_summaries
            for curve in [model["requested"]["curve"]]
        )
        if source == llms.FILLER_SOURCE:
            counts = [point["samples"] for model in model_summaries for point in model["requested"]["curve"]]
            display_markdown(
                f"Each point of the filler's figure has only {min(counts)} to {max(counts)} responses. Compare the last columns of the two tables. "
                "They can show that filler gives less than smaller steps do, but an interval that reaches above zero leaves room for some benefit."
            )

# %% [markdown]
# An average can hide what goes wrong, so read some responses. The recorded table keeps the text of every one, in
# its column `chain`. Here is each model's first wrong response at the longest length that we requested.

# %% tags=["remove-input"]
if not models:
    question_texts = llms.get_sum_questions(llms.build_smollm_job("135M").sampling)
    responses = sampled.samples.filter(source=sampled.samples["source"][0])
    failures = responses.filter(~pl.col("correct"), requested_length=responses["requested_length"].max())
    for row in failures.unique("model", keep="first", maintain_order=True).iter_rows(named=True):
        print(f"{row['model']}. {question_texts[row['question']]}\n{row['chain']}\n")

# %% [markdown]
# On twelve terms the largest model is often wrong even with one addition a line. Why? A response can get a sum wrong, or it can *miscopy*: skip a term of the question, repeat one, or
# invent one. The table gives the share of responses with each fault, and a response can have both.

# %% tags=["remove-input"]
if not models:
    long_sum_texts = llms.get_sum_questions(llms.build_long_sum_job().sampling)
    long_sums = sampled.samples.filter(source=llms.LONG_SUM_DATASET).sort("requested_length")
    display_table(
        {
            "Lines requested": int(length),
            "Responses": len(rows),
            "Right answer": format_quantity(rows["correct"].mean(), "percent", 0),
            "A wrong sum": format_quantity(faults[0], "percent", 0),
            "Miscopied": format_quantity(faults[1], "percent", 0),
        }
        for (length,), rows in long_sums.group_by("requested_length", maintain_order=True)
        for pairs in [rows.select("question", "chain").rows()]
        for faults in [
            np.mean([llms.diagnose_sum_response(long_sum_texts[key], text) for key, text in pairs], axis=0)
        ]
    )

# %% [markdown]
# As steps shrink, wrong sums become rare and copying becomes the main fault, as it is for {doc}`our GPT-2s <10_long_chains>`. We made this count after reading the responses, and the
# groups are small, so it is a description and not a test.
#
# ## The verdicts
#
# Only assigned lengths can show an effect, so the published responses cannot decide a {term}`verdict`, whatever their intervals. They neither show an
# {term}`inverted U` nor rule one out. A result for several models is their mean. Each length that these cards compare with the longest is chosen on other questions.

# %% tags=["remove-input"]
summaries.display_scorecard(scorecard_rows, linked=False)

# %% [markdown]
# The intervals for a difference between two best lengths are cautious. Each best length is known only to halfway to the neighbouring lengths, and we take the far ends of both
# intervals. In our own experiment the longest chain is the most accurate, and no chain can take smaller steps than one addition. That counts against the inverted U on these sums, and leaves no
# peak to compare between models. The two smaller models were not given twelve: in a pilot, seven were already too many for the 360-million model at most step sizes.
#
# We had seen the published responses before we fixed these tests, but not our own samples. One rule came after both: that a curve which rises to the smallest possible step counts against the U.
# Before it, those cards were inconclusive.
#
# ### How this differs from the paper
#
# | | The paper | Published responses | Our samples |
# |---|---|---|---|
# | Models | Qwen2.5, 1.5 to 72 billion weights | Nine chat models | SmolLM2, up to 1.7 billion |
# | Questions | Science, mathematics and common sense | Multiple-choice exams | Sums of six or twelve digits |
# | Length requested | 3 to 15 steps | None | 2 to 12 lines |
# | {term}`Temperature <temperature>` | 1.2 | 0.5 to 1 | 0.3 |
#
# Our requests change the worked examples along with the length, so their effect is that of a whole style of answer. The `gpu` and `paper` {term}`profiles <profile>` follow
# the paper's own settings, and the study `forced_steps` sets the number of steps on the paper's mathematics benchmark. We have run neither: see {doc}`../book/manual/sampling`.
#
# ## Takeaways
#
# - For an LLM, a step is a line of its response.
# - Pooling responses mixes the effect of length with that of difficulty. Comparing within questions removes difficulty, but still gives only an association.
# - Assigning lengths at random turns the comparison into an experiment.
# - For our two larger models, extra lines help when they divide the work. Our samples of filler are too few to say whether length alone helps a little.
# - Our experiment is on very small models and an easy task. It does not tell us what Qwen2.5 does.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Does the result depend on measuring length in lines? `published.samples` is a Polars table with a row for each response. Write `select_character_lengths(model)`. It returns the rows
# with that `model` and with `source` equal to `public.ONE_EXAM`, with the column `length` replaced by the column `characters`.
# :::


# %% tags=["hide-cell"]
def select_character_lengths(model):
    rows = published.samples.filter(model=model, source=public.ONE_EXAM)
    return rows.with_columns(length="characters", unit=pl.lit("characters"))


# %%
rows = select_character_lengths("gpt-4")
assert rows["length"].mean() > 100, "Replace the column `length`: the estimators read no other."
assert rows["dataset"].n_unique() == 1, "Keep the mixed exam alone."
shape = summarize_model(rows, None, False, 0)["shape"]
print(f"As the characters grow, GPT-4's accuracy within questions {SHAPE_NAMES[shape]}.")

# %% [markdown]
# :::{dropdown} Answer
# Compare the printed shape with GPT-4's panel in the first figure. The two need not agree: a response can have a few long lines or many short ones, so lines and characters
# put the responses in different orders. A finding that appears under only one measure of length says as much about layout as about reasoning.
# :::
#
# :::{exercise}
# :nonumber:
# Measure the confounder. Write `correlate_length_with_error(model)`. On the same rows, it computes each `question`'s mean `length` and its error rate (from the column `correct`), and returns the
# correlation between the two.
# :::


# %% tags=["hide-cell"]
def correlate_length_with_error(model):
    rows = published.samples.filter(model=model, source=public.ONE_EXAM)
    means = rows.group_by("question").agg(pl.mean("length"), error=1 - pl.mean("correct"))
    return np.corrcoef(means["length"], means["error"])[0, 1]


# %%
correlation = correlate_length_with_error("gpt-4")
assert correlation > 0, "Use the error rate, not the accuracy, and average within each question first."
print(f"The correlation is {correlation:.2f}.")

# %% [markdown]
# :::{dropdown} Answer
# It is positive: GPT-4 writes more on the questions that it gets wrong more often. Its long responses therefore come more often from hard questions, which tilts the pooled curve
# downwards whether or not length does any harm.
# :::
