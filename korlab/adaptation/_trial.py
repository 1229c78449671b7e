"""What both models are given, and what each makes of it."""

import re
from statistics import median
from timeit import repeat
from typing import Any

from korlab.adaptation._model import Model
from korlab.adaptation._replies import Writing, write
from korlab.adaptation._scoring import AFTER, BEFORE, Scorer
from korlab.adaptation._swap import Swap
from korlab.adaptation._texts import Material
from korlab.adaptation._windows import Bits, MaskedWords, NextToken
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError, counted
from korlab.tokenization import ChatTemplate, templates_of

GIVEN = "(prompts)"  # stands among the domains, for the parameter `prompts`
_CURVE_BYTES = 2048
_OPENING = re.compile(r".{1,30}(?<=\S)(?=\s)|.{1,30}")  # up to a word's end, if there is one


class Trial:
    """`exams` and `prompts` are by domain. `short` is the part of each exam that the curve uses.

    `asked[side]` has the prompts as ids, and each reply gets `room` bytes.
    """

    def __init__(self, model: Model, swap: Swap, material: Material, parameters: Parameters):
        self.pair, self.starts = (swap.old, swap.new), swap.separators
        length = model.capped(parameters.context_length)
        prompts = {}
        examiner: NextToken | MaskedWords
        if model.generates:
            examiner = NextToken(self.pair, self.starts, length)
            for domain, texts in material.scored.items():
                openings = dict.fromkeys(m[0] for m in map(_OPENING.search, texts) if m)
                prompts[domain] = list(openings)[: parameters.replies]
            prompts[GIVEN] = parameters.prompts
        elif parameters.prompts:
            raise InputError(f"{model.name} is an encoder, and continues no prompts.")
        else:
            examiner = MaskedWords(self.pair, length, parameters.seed)
        self.exams = {domain: examiner.exam(texts) for domain, texts in material.scored.items()}
        self.short = {d: e.head(_CURVE_BYTES) for d, e in self.exams.items() if e.stretches}

        # A token holds a byte at least, so a reply takes at most half of the model's positions.
        positions = model.capped(2**20)
        self.room = min(parameters.reply_bytes, positions // 2)
        self.prompts = {domain: texts for domain, texts in prompts.items() if texts}
        self.chat = all("default" in templates_of(tokenizer) for tokenizer in self.pair)
        self.asked = [self._asked(side, positions - self.room) for side in (BEFORE, AFTER)]

    def _asked(self, side: int, most: int) -> dict[str, list[list[int]]]:
        """Return each prompt's ids, or the last `most` of them."""
        tokenizer = self.pair[side]
        template = ChatTemplate(tokenizer, templates_of(tokenizer))

        def ids(text: str) -> list[int]:
            if self.chat:
                return template.prompt(text)[-most:]
            return [self.starts[side], *tokenizer.encode([text])[0].tolist()][-most:]

        return {domain: list(map(ids, texts)) for domain, texts in self.prompts.items()}

    def take(self, scorer: Scorer, side: int) -> tuple[dict[str, Bits], dict[str, Writing]]:
        """Return the bits that a model needs in each domain, and what it writes there."""
        return scorer.bits(self.exams, side), {
            domain: write(scorer.net, self.pair[side], prompts, self.room)
            for domain, prompts in self.asked[side].items()
        }

    def point(self, net: Any) -> list[float]:
        """Return the bits per byte of each domain in `short`, for the curve."""
        bits = Scorer(net, 1).bits(self.short, AFTER)
        return [exam.per_byte(bits[domain]) for domain, exam in self.short.items()]

    def plan(self, model: Model, parameters: Parameters, fits: bool) -> str:
        """Return the run's steps and roughly how long they take, by the tokens that each reads.

        Training on a token costs about four readings, and each byte of room in a reply three.
        """
        exams, prompts = self.exams.values(), sum(map(len, self.prompts.values()))
        trained = parameters.steps * parameters.batch_size * parameters.sequence_length
        work = {
            f"fit the new rows on {parameters.fit_tokens:,} tokens": fits and parameters.fit_tokens,
            f"train for {counted(parameters.steps, 'step')}": 4 * trained,
            f"have both models reply to {counted(prompts, 'prompt')}": 3 * self.room * prompts,
            f"score {sum(exam.size for exam in exams):,} bytes": sum(
                max(len(window.ids) for window in stretch.windows)
                for exam in exams
                for stretch in exam.stretches
            ),
        }
        steps = ", then ".join(["change the model's tokenizer", *filter(work.get, work)])
        minutes = max(1, round(sum(work.values()) * _seconds_per_token(model) / 60))
        return f"This run will {steps}. That takes roughly {counted(minutes, 'minute')}."


def _seconds_per_token(model: Model) -> float:
    """A token takes one multiplication for each weight. The rest of a pass adds about half."""
    square = model.inputs.weight.new_ones(1024, 1024)
    seconds = median(repeat(lambda: (square @ square)[0, 0].item(), number=1)) / 1024**3
    # An encoder's head is run only for the few masked tokens.
    return 1.5 * seconds * model.net.num_parameters(exclude_embeddings=not model.generates)
