# %% [markdown]
# # What does the layout buy a scorer that has learned its task, and what does it cost?
#
# The scorer of `book/guides/scorer.md` chooses a voice command's intent among described options,
# in korlab's layout and with an ordinary prompt. `make results RESULTS=scorer-intents` records it.
# Each training is cached as it ends, so a stopped run goes on from there.

# %%
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from random import Random
from time import process_time

import numpy as np
import torch

import korlab
from korlab.corpora import drawn_commands

# %% tags=["parameters"]
encoder = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # The model to fine-tune
options = 4  # Options in a training question
rates = [0.0001, 0.0003]  # The learning rates that each layout chooses from
budgets = [1000, 2000, 4000]  # The numbers of training questions to try, smallest first
learned_percent = 90  # A layout has learned once it is this accurate on the tuning questions
questions = 300  # Questions in the tuning set, and in each test
seeds = [0, 1, 2]  # Each layout is trained once with each; the first also chooses its settings


# %%
class Parameters(korlab.StudyParameters):
    encoder: str
    options: int
    rates: list[float]
    budgets: list[int]
    learned_percent: float
    questions: int
    seeds: list[int]


study = korlab.Study("scorer-intents", globals(), Parameters)
code = re.search(r"```python\n(.*?)```", Path("book/guides/scorer.md").read_text(), re.S)[1]
guide = {}
exec(code, guide)

# %% [markdown]
# The commands are Russian, which has twice as many intents as Korean. An option is an intent's
# description in English. The descriptions are model-written.

# %%
DESCRIPTIONS = {
    "HassBroadcast": "announce a message",
    "HassCancelAllTimers": "cancel all timers",
    "HassCancelTimer": "cancel one timer",
    "HassClimateGetTemperature": "ask the temperature",
    "HassClimateSetFanMode": "set the fan mode",
    "HassClimateSetTemperature": "set the temperature",
    "HassDecreaseTimer": "shorten a timer",
    "HassFanSetSpeed": "set the fan speed",
    "HassGetCurrentDate": "ask the date",
    "HassGetCurrentTime": "ask the time",
    "HassGetState": "ask a device's state",
    "HassGetWeather": "ask the weather",
    "HassIncreaseTimer": "extend a timer",
    "HassLawnMowerDock": "stop mowing the lawn",
    "HassLawnMowerStartMowing": "start mowing the lawn",
    "HassLightSet": "set brightness or color",
    "HassListAddItem": "add to a list",
    "HassListCompleteItem": "check off a list item",
    "HassListRemoveItem": "remove from a list",
    "HassMediaNext": "play the next track",
    "HassMediaPause": "pause the music",
    "HassMediaPlayerMute": "turn the sound off",
    "HassMediaPlayerUnmute": "turn the sound on",
    "HassMediaPrevious": "play the previous track",
    "HassMediaSearchAndPlay": "find and play music",
    "HassMediaUnpause": "resume the music",
    "HassNevermind": "never mind",
    "HassPauseTimer": "pause a timer",
    "HassRespond": "small talk",
    "HassSetPosition": "open part of the way",
    "HassSetVolume": "set the volume level",
    "HassSetVolumeRelative": "louder or quieter",
    "HassShoppingListAddItem": "add to the shopping list",
    "HassShoppingListCompleteItem": "check off a purchase",
    "HassStartTimer": "start a timer",
    "HassTimerStatus": "ask about a timer",
    "HassTurnOff": "turn off or close",
    "HassTurnOn": "turn on or open",
    "HassUnpauseTimer": "resume a timer",
    "HassVacuumCleanArea": "vacuum a room",
    "HassVacuumReturnToBase": "send the vacuum home",
    "HassVacuumStart": "start the vacuum",
}

# %% [markdown]
# Each intent's templates are split: a fifth for the test, a fifth for tuning, and the rest for
# training. An intent with under five templates cannot be split so, and is never seen in training.
# A command that two templates can give is dropped. It could stand on both sides of the split, or
# have two right answers.

# %%
DRAWS, LEAST_TEMPLATES = 200_000, 5
origins = defaultdict(set)
for command, intent, template in islice(drawn_commands("ru"), DRAWS):
    origins[command].add((intent, template))

commands = defaultdict(lambda: defaultdict(list))  # by intent and template
for command, ((intent, template), *others) in origins.items():
    if not others:
        commands[intent][template].append(command)

templates = defaultdict(dict)  # by side and intent
for intent, own in sorted(commands.items()):
    shuffled, fifth = Random(0).sample(sorted(own), len(own)), len(own) // 5
    if len(own) < LEAST_TEMPLATES:
        templates["unseen"][intent] = shuffled
    else:
        templates["test"][intent] = shuffled[:fifth]
        templates["tuning"][intent] = shuffled[fifth : 2 * fifth]
        templates["training"][intent] = shuffled[2 * fifth :]


def ask(side, count, choices, seed=0):
    """Return questions that take the side's intents in turn, each with random wrong options.

    Only a question about an unseen intent offers unseen ones, so training never reads those.
    """
    intents, asked = list(templates[side]), []
    offered = sorted(commands) if side == "unseen" else intents
    for_commands, for_options = Random(seed), Random(seed + 1000)
    for number in range(count):
        intent = intents[number % len(intents)]
        template = for_commands.choice(templates[side][intent])
        wrong = for_options.sample([other for other in offered if other != intent], choices - 1)
        asked.append(
            {
                "state": for_commands.choice(commands[intent][template]),
                "question": "Intent?",
                "options": [DESCRIPTIONS[one] for one in [intent, *wrong]],
                "target": DESCRIPTIONS[intent],
                "template": template,
            }
        )
    return asked


tuning = ask("tuning", questions, options)
tests = {
    "as in training": ask("test", questions, options),
    "twice the options": ask("test", questions, 2 * options),
    "unseen intents": ask("unseen", questions, options),
}

# %% [markdown]
# A *part* is one training. The guide's functions shuffle the options, in training and in tests.
# To save time, a part takes the tests only if it has learned, or if its settings are `final`.


# %%
def percent(answers):
    """Return the shares of right answers and of flips, from the guide's pair for each question."""
    right, flips = 100 * np.mean(answers, axis=0)
    return {"accuracy": right, "flips": flips}


def markers_alone(batch, real):
    """Stands in for the guide's `option_tokens`, so that only an option's marker is scored."""
    return batch["markers"][..., None] == torch.arange(real.shape[1])


def part(layout, budget, rate, seed, final=False, scored=guide["option_tokens"]):
    rows = ask("training", budget, options, seed)
    guide["option_tokens"] = scored

    def train_and_score():
        began = process_time()
        scorer = guide["train"](encoder, rows, plain=layout == "plain", rate=rate, seed=seed)
        outcome = {"minutes": (process_time() - began) / 60, "answers": {}, "milliseconds": {}}
        outcome["tuning"] = percent(guide["evaluate"](scorer, tuning))
        if final or outcome["tuning"]["accuracy"] >= learned_percent:
            for name, asked in tests.items():
                began = process_time()
                outcome["answers"][name] = guide["evaluate"](scorer, asked)
                outcome["milliseconds"][name] = 1000 * (process_time() - began) / (2 * len(asked))
        return outcome

    key = [code, encoder, layout, rows, rate, seed, tuning, tests]
    if scored is markers_alone:
        key.append("markers alone")
    outcome = study.cached(key, train_and_score)
    if final and not outcome["answers"]:
        return study.cached([*key, "final"], train_and_score)
    return outcome


# %% [markdown]
# Each layout tries every rate at each budget, until one has learned. Both are then compared at
# the larger of their budgets, so that neither has had more training, and each with its own rate.

# %%
LAYOUTS = ("korlab", "plain")
search, chosen = {layout: {} for layout in LAYOUTS}, {}
for layout in LAYOUTS:
    for budget in budgets:
        tried = {rate: part(layout, budget, rate, seeds[0])["tuning"] for rate in rates}
        search[layout][str(budget)] = {str(rate): shares for rate, shares in tried.items()}
        rate = max(rates, key=lambda rate: tried[rate]["accuracy"])
        chosen[layout] = {"questions": budget, "rate": rate}
        if tried[rate]["accuracy"] >= learned_percent:
            break

budget = max(settings["questions"] for settings in chosen.values())
parts = {
    layout: [part(layout, budget, chosen[layout]["rate"], seed, final=True) for seed in seeds]
    for layout in LAYOUTS
}
from_markers = {
    layout: part(layout, budgets[0], chosen[layout]["rate"], seeds[0], scored=markers_alone)[
        "tuning"
    ]
    for layout in LAYOUTS
}


# %%
def estimate(flags, asked):
    """Return the mean, in percent, of a matrix with a row for each seed and a column a question.

    `paired_interval` covers both templates and seeds. It takes a change in percent, and the mean
    of the flags is the change from 1 to 1 + flag.
    """
    groups = [row["template"] for row in asked]
    interval = korlab.paired_interval(1 + flags, np.ones_like(flags), groups=groups)
    by_seed, mean = 100 * flags.mean(axis=1), 100 * flags.mean()
    least = 0 if flags.min() >= 0 else -100  # a difference can be negative
    return {"value": mean, "interval": np.clip(interval, least, 100), "by_seed": by_seed}


scores = {}
for name, asked in tests.items():
    # For each layout, an array of seeds × questions × (right, flips).
    answers = {
        layout: np.array([run["answers"][name] for run in runs], int)
        for layout, runs in parts.items()
    }
    scores[name] = {
        layout: {"accuracy": estimate(own[..., 0], asked), "flips": estimate(own[..., 1], asked)}
        for layout, own in answers.items()
    }
    scores[name]["gain"] = estimate((answers["korlab"] - answers["plain"])[..., 0], asked)

ours, plain = (scores["as in training"][layout] for layout in LAYOUTS)
report = study.finish(
    {
        "intents": {side: len(own) for side, own in templates.items()},
        "templates": {side: sum(map(len, own.values())) for side, own in templates.items()},
        "chosen": chosen,
        "training_questions": budget,
        "approximate": {"search": search, "scores": scores, "markers_alone": from_markers},
        "timings": {
            layout: {
                "training_cpu_minutes": np.median([run["minutes"] for run in runs]),
                "cpu_milliseconds": {
                    name: np.median([run["milliseconds"][name] for run in runs]) for name in tests
                },
            }
            for layout, runs in parts.items()
        },
    },
    read=[korlab.load_tokenizer(encoder), korlab.Corpus.from_texts({"commands": list(origins)})],
    headline=(
        f"With korlab's layout, {ours['accuracy']['value']:.1f}% of the answers are right and "
        f"{ours['flips']['value']:.1f}% flip. With an ordinary prompt, "
        f"{plain['accuracy']['value']:.1f}% are right and {plain['flips']['value']:.1f}% flip."
    ),
)
