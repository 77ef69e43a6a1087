# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Decoding with a cache (behind Figure 1a)
#
# {doc}`The model <19_model>` predicts one next token. A {term}`chain of thought` has dozens or hundreds, and a figure
# of accuracy against length needs many thousands of chains. Turning predictions into text is called *decoding*. How
# is it done, and how can it be fast enough?
#
# **In this chapter** you will learn the decoding loop, the cache that removes most of its work, and how a temperature
# makes it random. You will read the package's decoder, and write one cached step of it yourself.
#
# **The answer.** The model writes one token at a time, and since nothing about an earlier token changes when a new
# one arrives, we store each token's keys and values and never compute them again.
#
# The page runs in a few seconds. It uses the model of {doc}`the chapter on the task <02_task>`, and first trains it
# if it is not stored yet.

# %% tags=["parameters"]
seed = 0
profile = None  # "smoke" uses a useless toy model, to test the code

# %% tags=["remove-input"]
import math
from dataclasses import replace

import torch

from cotlen import store
from cotlen.book import checks, display_markdown, display_source, display_table, format_chain
from cotlen.decode import Decoder, KVCache, generate
from cotlen.studies import SETUPS
from cotlen.tasks import build_reference_chains, get_held_out_questions

setup = SETUPS["smoke" if profile == "smoke" else "laptop"]
task = setup.base.task
model = store.model(replace(setup.base, seed=seed))

# %% [markdown]
# ## The plain loop
#
# We start with a *prompt*: a question, `<GO>` and a {term}`control token`. We run the model, take its logits at the
# last position, choose a {term}`token`, and append it. Then we repeat, until the model writes `<END>` or fills its
# *context*, the greatest number of positions that it can hold. Always choosing the token with the highest logit is
# {term}`greedy decoding`.
#
# Our example is again $5 + (4 + ((2 + 1) + 3))$, {term}`mod 10` and in {term}`Polish notation`.

# %%
question = "+ 5 + 4 + + 2 1 3"
prompt = task.tokens(f"{question} <GO> <2>")[0].tolist()
end_token = task.ids["<END>"]

tokens = list(prompt)
while tokens[-1] != end_token and len(tokens) < model.context:
    logits = model.logits(torch.tensor([tokens]))
    tokens.append(int(logits[0, -1].argmax()))
print(format_chain(task.text(tokens)))

# %% [markdown]
# Nothing checks the model as it goes. If it writes a wrong digit, that digit becomes part of its input, and the later
# steps build on it. This is the difference from training, where the earlier tokens are always the right ones.
#
# The loop is correct, but wasteful. Every pass runs the whole sequence through the model, only to use the last
# position. With a prompt of 3 tokens, writing 3 more takes passes over 3, 4 and 5 positions, which is 12 in all. Only
# 5 of them are different. The waste grows with the square of the length.
#
# ## What can be kept
#
# Because of the causal mask, a position never reads a later one. So appending a token changes nothing at the earlier
# positions, in any layer. We can test that: the logits of the prompt are the same whether or not the chain follows
# it.

# %%
alone = model.logits(torch.tensor([prompt]))
followed = model.logits(torch.tensor([tokens]))[:, : len(prompt)]
torch.allclose(alone, followed, atol=1e-3)

# %% [markdown]
# What does a new token need from the earlier ones? Only attention looks across positions. In it, the new token's
# query is matched against their *keys*, and collects their *values*. So it is enough to keep every earlier token's
# key and value, for each head of each layer. That store is the {term}`KV cache`. Old queries are not needed again.

# %% tags=["remove-input"]
display_source("cotlen.decode.cache.KVCache.zeros")

# %% [markdown]
# The cache is one tensor, and the line that sets `shape` lists its axes: the layer, keys or values, the chain (a
# *row*), the head, the position, and the entries of one vector. Room for the whole context is allocated at the start.
# A new token then only fills its own slot, and nothing has to be copied to make the cache grow.
#
# With a cache, decoding has two phases. *Prefill* runs the whole prompt in one pass, and stores its keys and values.
# After that, each pass feeds only the newest token, together with its position.

# %%
decoder = Decoder(model)
cache = KVCache.zeros(model, rows=1)
logits = decoder.forward(cache, torch.tensor([prompt]), start=0)  # prefill

cached_tokens = [*prompt, int(logits[0, -1].argmax())]
while cached_tokens[-1] != end_token and len(cached_tokens) < model.context:
    newest = torch.tensor([cached_tokens[-1:]])
    logits = decoder.forward(cache, newest, start=len(cached_tokens) - 1)
    cached_tokens.append(int(logits[0, -1].argmax()))
assert cached_tokens == tokens

# %% [markdown]
# The assertion passes: the cache changes the cost and not the chain. The table counts the positions that go through
# the model, for the right chain of a hard question at three {term}`step sizes <step size>`.

# %% tags=["remove-input"]
difficulty = setup.difficulties[-1]
hard_question = get_held_out_questions(task, difficulty, 1)
rows = []
for step_size in (task.max_step, 3, 1):
    chain = build_reference_chains(task, hard_question, step_size)
    total_count, prompt_count = chain.tokens.shape[1], chain.prompt_length + 1
    rows.append(
        {
            "Step size": step_size,
            "Tokens written": total_count - prompt_count,
            "Positions, plain loop": f"{sum(range(prompt_count, total_count)):,}",
            "Positions, with a cache": total_count - 1,
        }
    )
display_table(rows)
display_markdown(
    f"The question has {difficulty} additions. The price of the saving is memory: for this model, one chain's cache holds "
    f"{cache.memory.numel():,} numbers. For a large language model, that memory is often what limits how many chains it can write at once."
)

# %% [markdown]
# ## The cached forward pass
#
# Here is the pass that we just called. It is the model of the last chapter, written out for speed.

# %% tags=["remove-input"]
display_source("cotlen.decode.forward.Decoder.forward")

# %% [markdown]
# Follow one layer of the loop.
#
# 1. It computes the queries, keys and values, `qkv`, of the new tokens only. In the first layer they depend on
#    nothing but the token and its position, so they are looked up in a table.
# 2. `memory.narrow(...).copy_(qkv[1:])` writes the new keys and values into the cache, from position `start`. This is
#    the line that makes it a cache.
# 3. `_attend` matches the new queries against all the keys so far.
# 4. The two `_add_projection` lines add the result of attention, and then that of the MLP, to the hidden state `x`.

# %% tags=["remove-input"]
display_source("cotlen.decode.forward._attend")

# %% [markdown]
# The first branch is the usual case on a CPU, one new token, and it is the attention formula word for word: scale the
# query, multiply it by the keys (`bmm` is a batch of matrix products), take the softmax, and multiply by the values.
# It needs no causal mask, because it reads the cache only up to its own position. The last branch is prefill, where
# several tokens arrive together and the mask is needed again.
#
# ## Sampling
#
# Greedy decoding gives one chain for each prompt. {doc}`Reinforcement learning <21_policy_update>` and
# {doc}`voting <22_vote>` need several different ones, so they draw each token at random from the model's
# probabilities. The {term}`temperature` $\tau$ sets how random. The logits $z$ are divided by it before the softmax:
#
# $$p_i = \frac{e^{z_i/\tau}}{\sum_j e^{z_j/\tau}}.$$
#
# Take the logits $(0, \ln 2, 0)$. At $\tau = 1$ the probabilities are in the ratio $1 : 2 : 1$. At $\tau = 1/2$ the
# logits double, so the ratio is squared, to $1 : 4 : 1$. As $\tau$ falls to 0 the best token takes all the
# probability, which is greedy decoding. As it grows, all tokens become equally probable.

# %% tags=["remove-input"]
display_source("cotlen.decode.generation.Sampler.select_tokens")

# %% [markdown]
# The last lines draw the sample by a race. Give each token a random waiting time, exponentially distributed with the
# token's probability as its rate. Then each token finishes first with exactly its own probability. The code divides
# the probabilities by the noise, which gives one over those times, and takes the largest.
#
# Sampling has a cost that grows with length, because every token is another occasion to draw an improbable one. Here
# is the fraction of chains that are right in every token, on the same test questions at three temperatures.
# `generate` is the package's whole decoding loop.

# %%
questions = get_held_out_questions(task, setup.hard_difficulties[0], count=200)
expected = build_reference_chains(task, questions, 3).tokens


def compute_flawless_fraction(temperature):
    chains = generate(model, task, questions, 3, temperature=temperature, seed=seed)
    return (chains[:, : expected.shape[1]] == expected).all(axis=1).mean()


# %% tags=["remove-input"]
display_table(
    {"Temperature": temperature, "Flawless chains": f"{compute_flawless_fraction(temperature):.0%}"}
    for temperature in (0, 1, 2)
)

# %% [markdown]
# ## Many chains at once
#
# A pass over one token is so small that most of its time is overhead. So `generate` decodes hundreds of chains
# together, as the rows of a batch.

# %% tags=["remove-input"]
display_source("cotlen.decode.generation.decode_until_eos")

# %% [markdown]
# The last four lines are the loop that we wrote: feed the newest column of tokens, and store the choices in the next.
# The rest deals with rows that start and finish at different positions. The active rows are kept together in the
# cache, between `start` and `stop`. When a row writes `<END>`, an unfinished one moves into its place, so that no
# work is spent on finished chains.
#
# One more saving applies when we test a model greedily. We know the right chain, so we can give the model all of it
# in one pass, as in training, and see whether each right token has the highest logit. If so, greedy decoding would
# have written exactly that chain, and we need not run it. If not, it would have followed the right chain up to the
# first token that it got wrong, and we decode only from there.
#
# ## Takeaways
#
# - Decoding is a loop that feeds the model its own output, so an early error stays in the chain.
# - Earlier positions never change. Caching their keys and values means that each token goes through the model once.
# - The temperature divides the logits. At 0 decoding is greedy, and above 0 it is random.
# - Caching and batching make decoding faster, and leave the model's probabilities as they were, up to rounding.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write one cached step for one head: `attend_with_cache(query, key, value, key_cache, value_cache, position)`. The
# first three are the new token's vectors, of shape (head size,). The caches have the shape (context, head size), and
# hold the earlier tokens in their rows before `position`, with zeros after. Store the new token in them, and return
# its attention output. The check makes your function the attention of a small model, decodes with it, and compares
# the logits with the package's. Why is it wrong to use the whole cache, although its unused rows are zero?
# :::


# %% tags=["hide-cell"]
def attend_with_cache(query, key, value, key_cache, value_cache, position):
    key_cache[position] = key
    value_cache[position] = value
    keys = key_cache[: position + 1]
    values = value_cache[: position + 1]
    scores = keys @ query / math.sqrt(len(query))
    return scores.softmax(dim=0) @ values


# %%
checks.check_cached_attention(attend_with_cache)

# %% [markdown]
# :::{dropdown} Answer
# A key of zeros has a score of 0, and the softmax gives that a weight proportional to $e^0 = 1$. The unused rows
# would take weight from the real ones, and shrink the output towards zero. Slicing the cache does the job of the
# causal mask.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_token_probabilities(logits, temperature)` for one vector of logits and a positive temperature, using
# `exp` and not `softmax`. The check compares your probabilities with how often the package's sampler draws each
# token. One case has logits near 200, whose exponentials are too large for a 32-bit number. How can you avoid that
# overflow?
# :::


# %% tags=["hide-cell"]
def compute_token_probabilities(logits, temperature):
    scaled = logits / temperature
    exponentials = (scaled - scaled.max()).exp()
    return exponentials / exponentials.sum()


# %%
checks.check_token_probabilities(compute_token_probabilities)

# %% [markdown]
# :::{dropdown} Answer
# Subtract the largest scaled logit from all of them. That multiplies the top and the bottom of the softmax by the
# same factor, so the probabilities stay the same. The largest exponential is then 1, and none can overflow.
# :::
