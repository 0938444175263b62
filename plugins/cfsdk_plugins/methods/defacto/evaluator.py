"""Whether a model answers from a question's evidence."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cfsdk import CounterfactualSet, Outcome, Photo, Question, Scorer, UserError
from cfsdk_plugins.evaluators.heldout import OnHeldoutSets
from cfsdk_plugins.methods.defacto.constant import best_constant
from cfsdk_plugins.methods.defacto.replies import accuracy, overlap, plain, prompt_for, read_reply, usual_answer

_ENOUGH_OVERLAP = 0.5


class Evidence(OnHeldoutSets):
    """Asks each held-out question of its three images. The score is that of the answer to the untouched one.

    The two measures of change are the audit of the masks: covering the evidence should change far more answers.
    """

    class Options(OnHeldoutSets.Options):
        strict: bool = False
        """Count a right answer only if the model also abstains once the evidence is covered. Validation needs this,
        or it would keep a model that never abstains."""

    options: Options

    def check(self) -> None:
        super().check()
        self.context.require("generation", "Set the model to `smolvlm`.")

    def evaluate(self, score: Scorer, heldout: Iterable[CounterfactualSet]) -> Iterator[Outcome]:
        asked, partial = [], []
        for item in self._sets(heldout):
            members = {member.edit.kind: member for member in item.members if member.scene.questions}
            if len(members) == 3:
                photos = tuple(Photo(members[kind].image) for kind in ("none", "evidence", "elsewhere"))
                asked.append((item.source_id, item.members[0].scene.questions[0], photos))
            elif members:
                partial.append(item.members[0].scene.questions[0])
        if partial and not asked:
            raise UserError("evidence: no question has all three images. Set sets.size to 3, and check the filters.")
        yield from (Outcome(question.id, _split(question), False, missing=True) for question in partial)
        prompts = [prompt_for(question) for _, question, photos in asked for _ in photos]
        replies = iter(score.generate([photo for *_, photos in asked for photo in photos], prompts))
        usual: dict[str, Counter[str]] = {}
        for _, question, _ in asked:
            usual.setdefault(_opening(question.text), Counter())[usual_answer(question)] += 1
        constant = best_constant([question for _, question, _ in asked], _ENOUGH_OVERLAP)
        for source, question, photos in asked:
            whole, hidden, spared = (read_reply(next(replies)) for _ in photos)
            right, found = accuracy(whole, question) == 1, overlap(whole.boxes, question)
            others = usual[_opening(question.text)] - Counter([usual_answer(question)])
            guess = read_reply(others.most_common(1)[0][0] if others else "yes")
            yield Outcome(
                question.id,
                _split(question),
                right and (hidden.answer is None or not self.options.strict),
                measures={
                    "abstains when covered": hidden.answer is None,
                    "abstains when untouched": whole.answer is None,
                    "abstains under a random mask": spared.answer is None,
                    "stable": bool(whole.answer) and spared.answer == whole.answer,
                    "evidence found": found >= _ENOUGH_OVERLAP,
                    "found by a constant box": overlap([constant], question) >= _ENOUGH_OVERLAP,
                    "answer and evidence": right and found >= _ENOUGH_OVERLAP,
                    "changed by its mask": hidden.answer != whole.answer,
                    "changed by a random mask": spared.answer != whole.answer,
                },
                scores=[whole.answer, hidden.answer, spared.answer, round(found, 2), whole.text],
                source=source,
                photos=photos,
                true=(f"{question.text} {usual_answer(question)}.",),
                blind=float(accuracy(guess, question) == 1 and not self.options.strict),
            )


def _split(question: Question) -> str:
    return "made" if question.exact else "asked"


def _opening(text: str) -> str:
    """Return the words by which a guess goes that cannot see: it gives their commonest answer elsewhere."""
    return " ".join(plain(text).split()[:2])
