# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The model and its training step (behind Section 3.1)
#
# The experiments so far called `store.train`, and got back a model that can add. What is inside that model, and what
# happens to it in one training step? This part of the book opens up the machinery. Its listings are not simplified
# copies: they are read from the package when the page is built, so they are the code that runs the experiments.
#
# **In this chapter** you will learn how a transformer turns tokens into a prediction, how attention lets one token
# read the others, and how a loss turns right chains into better weights. You will then write attention and the loss
# yourself. You need to know matrix multiplication and what a gradient is. The code uses PyTorch, whose *tensors* work
# much like NumPy's arrays.
#
# **The answer.** The model gives a probability to every possible next token, and a training step nudges its weights
# so that the tokens of right chains become more probable.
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
from cotlen.book import checks, display_figure, display_markdown, display_source, display_table, format_chain
from cotlen.model import create_grouped_attention
from cotlen.plots import create_figure
from cotlen.studies import SETUPS
from cotlen.tasks import build_reference_chains
from cotlen.training import Trainer, build_block
from cotlen.training.settings import Recipe, Run, Size

run = replace(SETUPS["smoke" if profile == "smoke" else "laptop"].base, seed=seed)
task = run.task

# %% [markdown]
# ## What the model computes
#
# We follow one example throughout: the sum $5 + (4 + ((2 + 1) + 3))$, {term}`mod 10` and in {term}`Polish notation`,
# with its right chain at {term}`step size` 2.

# %%
chain = build_reference_chains(task, task.tokens("+ 5 + 4 + + 2 1 3"), 2)
print(format_chain(task.text(chain.tokens[0])))

# %% [markdown]
# Each {term}`token` has an integer id, its index in a fixed list called the *vocabulary*. The model, a {term}`GPT-2`,
# takes a row of ids. At every position it returns one score for each token of the vocabulary, saying how well that
# token would fit *next*. These scores are called *logits*.

# %%
model = store.model(run)
tokens = torch.from_numpy(chain.tokens)
logits = model.logits(tokens).detach()
print("vocabulary:", len(task.vocabulary))
print("tokens:", tuple(tokens.shape))  # (rows, positions)
print("logits:", tuple(logits.shape))  # (rows, positions, vocabulary)

# %% [markdown]
# The *softmax* function turns logits $z$ into probabilities. It exponentiates each, and divides by the total:
#
# $$p_i = \frac{e^{z_i}}{\sum_j e^{z_j}}.$$
#
# For example, the logits $(0, \ln 2, 0)$ become $(1/4, 1/2, 1/4)$. Only differences between logits matter, and a
# logit of $-\infty$ gives probability 0.
#
# ## From tokens to logits
#
# Inside the model, each position holds a vector of numbers, its *hidden state*. The length of that vector is the
# model's *width*. The computation has three stages.
#
# 1. **Embed.** Look up one learnt vector for the token, in the table `wte`, and one for its position, in `wpe`. Their
#    sum is the first hidden state. Without the second table, the model could hardly tell one `+` from another.
# 2. **Refine.** Pass the states through several *blocks*, or layers. Each reads the states, and adds something to
#    them.
# 3. **Score.** Take the dot product of each final state with every token's vector in `wte`. These are the logits.
#    Using one table at both ends is called *tying* the embeddings.

# %% tags=["remove-input"]
display_source("cotlen.model.network.GPT.forward", "cotlen.model.network.GPT.compute_hidden_states")

# %% [markdown]
# The first line of `compute_hidden_states` is stage 1, the loop is stage 2, and `forward` adds stage 3. The rest is
# for speed: layers can be compiled on a GPU, and `output_indices` skips predictions that nobody will read.
# `unrolled_blocks` is simply the list of blocks, repeated if the model is {doc}`looped <06_loops>`.
#
# Notice that `tokens` is one flat list, in which many examples can lie end to end. Nearly everything in a transformer
# treats each position separately, so it need not know where an example ends. The one exception is `attention`, which
# the caller supplies.
#
# ### One block

# %% tags=["remove-input"]
display_source("cotlen.model.network.Block")

# %% [markdown]
# A block does two things, and adds the result of each to the state `x`. Adding, in place of replacing, is called a
# *residual connection*. It lets information and gradients pass through many layers.
#
# - **Attention** moves information between positions. `project` prepares its inputs, and `out_proj` maps its result
#   back into the state.
# - The **MLP** (multilayer perceptron) computes within a position. `up_proj` widens the state four times, `gelu`
#   passes positive numbers and shrinks negative ones towards zero, and `down_proj` narrows it again. Without a
#   nonlinear function such as `gelu`, the two matrices would collapse into one.
#
# Each `nn.Linear` multiplies by a learnt matrix and adds a learnt vector. Each `nn.LayerNorm` rescales a state to a
# standard size. `drop` is *dropout*, which zeroes random entries during training. The paper's training uses it, and
# our default does not.
#
# ## Attention
#
# To copy a digit from the question, a position must find that digit and read it. Attention is a soft look-up that
# does both. From its state, each position computes three vectors:
#
# - a **query** $q$, which describes what it is looking for;
# - a **key** $k$, which describes what it holds;
# - a **value** $v$, which it hands to any position that looks at it.
#
# Position $i$ scores each position $j$ by how well its query matches that key. A softmax turns the scores into
# weights, and the output is the weighted mean of the values:
#
# $$
# \begin{aligned}
# s_{ij} &= q_i \cdot k_j / \sqrt{d}, \\
# w_{ij} &= \operatorname{softmax}_j(s_{ij}), \\
# \text{output}_i &= \sum_{j \le i} w_{ij}\, v_j.
# \end{aligned}
# $$
#
# Here $d$ is the length of a key. Dividing by $\sqrt d$ stops the scores from growing with it. Position $i$ may look
# only at itself and at earlier positions, since it would otherwise see the very token that it is meant to predict.
# This rule is the *causal mask*: the scores with $j > i$ are set to $-\infty$ before the softmax.
#
# Take three positions, with $d = 1$ so that every vector is one number.
#
# | Position | Query | Key | Value |
# |---|---|---|---|
# | 1 | 0 | 0 | 4 |
# | 2 | 0 | 1 | 8 |
# | 3 | $\ln 2$ | 0 | 0 |
#
# Position 1 sees only itself, so its output is 4. Position 2 has a query of 0, so both of its scores are 0, and it
# takes the plain mean of 4 and 8, which is 6. Position 3 has the scores $(0, \ln 2, 0)$, hence the weights
# $(1/4, 1/2, 1/4)$, and the output $1 + 4 + 0 = 5$. The package agrees:

# %%
qkv = torch.tensor([[0, 0, 4], [0, 1, 8], [math.log(2), 0, 0]])
attend = create_grouped_attention([(1, 3)])  # 1 example of 3 tokens
print(attend(qkv.view(3, 3, 1, 1), 0).flatten())

# %% [markdown]
# A real block runs several such look-ups side by side, each with its own queries, keys and values. They are called
# *heads*, and let a position read several things at once. That is why `qkv` has the shape (tokens, 3, heads, head
# size).

# %% tags=["remove-input"]
display_source("cotlen.model.network.create_grouped_attention")

# %% [markdown]
# This is where the flat list is cut back into examples, so that none can read another. Examples of similar length are
# padded to the same length and form a *bucket*, which is handled in one call. `scaled_dot_product_attention` is
# PyTorch's own implementation of the three equations above.
#
# Because the caller supplies the attention function, we can supply one that also records the weights. Here they are
# for our example, in the trained model.

# %% tags=["remove-input"]
token_count = tokens.shape[1]
layer_weights = []


def attend_and_record(qkv, layer):
    queries, keys, _ = qkv.permute(1, 2, 0, 3)  # each (heads, tokens, head size)
    identity = torch.eye(token_count).expand(
        len(keys), -1, -1
    )  # as values, so that the output is the weights
    weights = torch.nn.functional.scaled_dot_product_attention(queries, keys, identity, is_causal=True)
    layer_weights.append(weights.mean(0))
    return create_grouped_attention([(1, token_count)])(qkv, layer)


with torch.no_grad():
    model(tokens[0], torch.arange(token_count), attend_and_record)
labels = task.text(chain.tokens[0]).split()
start = chain.prompt_length
fig, ax = create_figure(height=4)
image = ax.imshow(layer_weights[-1][start:-1, :-1], cmap="Blues", vmin=0, aspect="auto")
ax.grid(False)
ax.set_xticks(range(token_count - 1), labels[:-1], fontsize=8)
for label in ax.get_xticklabels()[start - 1 : start + 1]:
    label.set_rotation(90)
ax.set_yticks(range(token_count - 1 - start), labels[start + 1 :], fontsize=8)
ax.set(xlabel="Token that is read", ylabel="Token that is being predicted")
fig.colorbar(image, label="Attention weight")
display_figure(
    fig,
    caption="Where the last layer looks. Each row is one prediction in the chain, from top to bottom, and is labelled with the right next token. Each column is a token "
    "of the input, with the question to the left of <GO>. Darker cells have more weight, averaged over the heads. The empty upper right corner is the causal mask. "
    f"Our data: one {run.size} model, seed {seed}.",
    alt="A heat map of attention weights, with a row for each predicted token and a column for each input token.",
)

# %% [markdown]
# Pick a row, and see which tokens it reads. A digit of a {term}`sub-question` has to be fetched from the question or
# from the previous step, whereas a {term}`sub-answer` needs the digits of its own step. Read such pictures with care:
# the first layer has already moved information between positions, so a column can hold more than its own token.
#
# ## The loss
#
# Training needs one number that says how badly the model is doing. For a single prediction, that is the {term}`loss`
# $-\ln p$, where $p$ is the probability that the model gave to the right next token, the *target*. It is also called
# the *cross-entropy*. A probability of 1 costs 0, one of $1/2$ costs 0.69, and one of $1/10$ costs 2.3.
#
# The model is always shown the *right* earlier tokens, which is called {term}`teacher forcing`. Thanks to the causal
# mask, one pass then makes all the predictions of a chain at once. The targets are just the same tokens, shifted by
# one position.

# %%
targets = tokens[0, 1:]
losses = torch.nn.functional.cross_entropy(logits[0, :-1], targets, reduction="none")

# %% tags=["remove-input"]
role_names = ("Question", "Control token", "Sub-question", "Sub-answer")
role_weights = (0, 1, 1, run.recipe.answer_weight)
display_table(
    (
        {
            "Target": f"`{labels[index + 1]}`",
            "Role": role_names[chain.roles[index + 1]],
            "Probability": math.exp(-losses[index]),
            "Loss": abs(float(losses[index])),
            "Weight": f"{role_weights[chain.roles[index + 1]]:g}",
        }
        for index in range(start - 3, start + 7)
    ),
    digits=2,
)
display_markdown(
    "These are the predictions from the end of the question to the end of the first step. The batch's loss is a weighted mean, "
    f"in which a sub-answer counts {run.recipe.answer_weight:g} times. Sub-answers are few and hard, and copying would otherwise drown them out."
)

# %% [markdown]
# The question has weight 0. Its digits are random, so there is nothing to learn by predicting them, and the model is
# not trained to. The {term}`control token` is random too, so its loss cannot reach 0. We train on it all the same, so
# that the model can later choose a step size by itself.
#
# ## One training step
#
# A *batch* is a few dozen freshly generated chains. Here is what the trainer does with one.

# %% tags=["remove-input"]
display_source("cotlen.training.trainer.Trainer.forward_backward")

# %% [markdown]
# Read it in four parts.
#
# 1. **Forward.** The model computes logits, only at the positions that have a target (`scored_indices`).
# 2. **Loss.** `cross_entropy` gives each target's loss, and the next two lines take the weighted mean.
# 3. **Backward.** `loss.backward()` applies the chain rule through the whole computation, and leaves in each weight
#    its *gradient*: how fast the loss would grow if that weight did. `zero_grad` first clears the last step's
#    gradients.
# 4. **Clip.** If the gradient as a whole is longer than a limit, it is scaled down, so that one odd batch cannot
#    wreck the model.
#
# `autocast` and `loss_scale` let a GPU compute with 16-bit numbers, and do nothing on a CPU. The last line keeps the
# totals for the loss curves.
#
# Then an *optimizer* changes the weights. The simplest would subtract the gradient times a small number, the
# *learning rate*. *Adam* does better by dividing each weight's update by the typical size of its recent gradients, so
# that all weights move at a similar pace. The paper uses its variant AdamW. For the matrices, our default is *SOAP*,
# which runs Adam in rotated coordinates, chosen so that the gradient's components are nearly uncorrelated. It needs
# far fewer steps on this task.

# %% tags=["remove-input"]
display_source("cotlen.training.optimizers.Optimizers.step")

# %% [markdown]
# The multiplier is the learning rate's *schedule*. It rises from near zero during a *warm-up*, and falls again
# towards the end so that the weights can settle. {doc}`The manual <../book/manual/training>` has the whole recipe.
#
# The weights must also start somewhere. The paper draws them all at random. We draw most at random, but fill the
# position vectors with sines and cosines, which make "the previous position" easy to find. We also add sines and
# cosines of each digit's value to its token vector. They place the digits on circles, like the hours on a clock, so
# that adding mod 10 means adding angles. The model must still learn to use them, but it learns sooner.
#
# Training is this step, repeated. Let us run it by hand on a new and even smaller model, and watch the mean loss of
# our example's chain, after its control token.

# %%
recipe = Recipe(steps=50, warmup_steps=5, curriculum=0.0)
small_task = replace(task, max_difficulty=4)
trainer = Trainer(Run(small_task, Size(1, 32, 2), recipe, seed=seed))
for step, batch in enumerate(build_block(trainer.run, 0)):
    if step % 10 == 0:
        chain_logits = trainer.model.logits(tokens)[0, start:-1]
        loss = torch.nn.functional.cross_entropy(chain_logits, targets[start:])
        print(f"step {step:2}: loss {loss:.2f}")
    trainer.step(batch, step)

# %% [markdown]
# The first gains are the cheap ones, such as learning that a step starts with `+`. Learning to add takes much longer.
# {doc}`The next chapter <20_decoding>` shows how a trained model writes a chain of its own.
#
# ## Takeaways
#
# - A transformer keeps one vector for each position. Attention moves information between positions, and the MLP
#   computes within one.
# - The causal mask lets one pass predict every token of a chain from the tokens before it.
# - The loss is a weighted mean of $-\ln p$ over the chain's tokens, and a training step moves the weights against its
#   gradient.
# - Every token gets the same fixed number of layers, however hard it is. So a large step must fit more additions into
#   the same computation, and a longer chain is the model's only way to get more.
#
# ## Exercises
#
# Each check runs your function and the package's on the same inputs. If they differ, it shows a case and names the
# likely mistake.
#
# :::{exercise}
# :nonumber:
# Write `compute_attention(queries, keys, values)` for one head and one example. Each argument has the shape (tokens,
# head size), and so does the result. Use matrix products, `masked_fill` and `softmax`, and not PyTorch's ready-made
# attention. Why must the mask come before the softmax?
# :::


# %% tags=["hide-cell"]
def compute_attention(queries, keys, values):
    token_count, head_size = queries.shape
    scores = queries @ keys.T / math.sqrt(head_size)
    is_future = torch.ones(token_count, token_count, dtype=torch.bool).triu(1)
    weights = scores.masked_fill(is_future, -math.inf).softmax(dim=1)
    return weights @ values


# %%
checks.check_attention(compute_attention)

# %% [markdown]
# :::{dropdown} Answer
# The softmax divides by a total over the whole row. If later tokens were zeroed only afterwards, they would already
# have entered that total. The remaining weights would not sum to 1, and their size would leak information about the
# future.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_weighted_loss(logits, targets, weights)`. The logits have the shape (tokens, vocabulary), and the
# other two have one entry for each token. Use `log_softmax`, and not `cross_entropy`. The check puts your loss into a
# real training step, and compares both its value and the size of its gradient with the trainer's. Why do we divide by
# the sum of the weights?
# :::


# %% tags=["hide-cell"]
def compute_weighted_loss(logits, targets, weights):
    logprobs = logits.log_softmax(dim=1)
    losses = -logprobs[torch.arange(len(targets)), targets]
    return (losses * weights).sum() / weights.sum()


# %%
checks.check_weighted_loss(compute_weighted_loss)

# %% [markdown]
# :::{dropdown} Answer
# It makes the loss a true mean. If every token has loss 1, the result is 1, whatever the weights and however long the
# chains. So the weights decide only which tokens matter most, and do not also change the scale of the gradient.
# :::
