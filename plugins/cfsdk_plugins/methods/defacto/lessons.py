"""What a supervised step teaches: images and questions, each with a right reply."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from random import Random

from cfsdk import CounterfactualSet, Photo, Question, Sample
from cfsdk_plugins.methods.defacto.options import GrpoOptions
from cfsdk_plugins.methods.defacto.plain import plain_questions
from cfsdk_plugins.methods.defacto.replies import prompt_for, read_reply
from cfsdk_plugins.trainers import datasets

Lesson = tuple[bytes, Question]
Answering = Callable[[Sequence[bytes], Sequence[str]], Sequence[str]]

_OF_A_PHOTO = 3  # The most questions about a replayed photo. Its encoding costs more than they do.
_LONGEST = 4  # Words. A longer answer of the untuned model is not taught.


class Lessons:
    """Adds to the sets' own questions plain ones, about their images and about other training photos."""

    def __init__(self, samples: Sequence[Sample], untuned: Answering, options: GrpoOptions, seed: int) -> None:
        self._samples, self._untuned, self._options, self._seed = samples, untuned, options, seed

    @cached_property
    def _places(self) -> dict[str, int]:
        return {sample.id: place for place, sample in enumerate(self._samples)}

    @cached_property
    def _photos(self) -> list[int]:
        rng, photos = Random(self._seed), ((at, sample) for at, sample in enumerate(self._samples) if sample.path)
        places = [at for at, sample in photos if plain_questions(sample.scene.entities, (), 1, rng)]
        return rng.sample(places, len(places))

    def for_step(self, step: int, sets: Sequence[CounterfactualSet]) -> list[Lesson]:
        own = [(member.image, member.scene.questions[0]) for item in sets for member in item.members]
        plain = list(self._plain(step, sets, Random(f"{self._seed}/plain/{step}")))
        hidden = [(image, question) for image, question in plain if question.hidden]
        return [*own, *hidden, *self._answered([(image, question) for image, question in plain if not question.hidden])]

    def _plain(self, step: int, sets: Sequence[CounterfactualSet], rng: Random) -> Iterator[Lesson]:
        most, replay = self._options.plain_questions, self._options.replay
        for item in sets if most else ():
            place = self._places.get(item.source_id)
            annotated = self._samples[place].scene.entities if place is not None else ()
            for member in item.members:
                things = annotated or member.scene.questions[0].evidence
                yield from ((member.image, q) for q in plain_questions(things, member.scene.entities, most, rng))
        for turn in range(step * replay, (step + 1) * replay) if replay and self._photos else ():
            sample = self._samples[self._photos[turn % len(self._photos)]]
            if sample.path and datasets.opens(sample):
                image = Photo(sample.path).read()
                yield from ((image, q) for q in plain_questions(sample.scene.entities, (), _OF_A_PHOTO, rng))

    def _answered(self, asked: Sequence[Lesson]) -> Iterator[Lesson]:
        replies = self._untuned([image for image, _ in asked], [prompt_for(question) for _, question in asked])
        for (image, question), reply in zip(asked, replies, strict=True):
            answer = read_reply(reply).answer
            miscounts = question.text.startswith("How many") and answer != str(len(question.evidence))
            if answer and len(answer.split()) <= _LONGEST and not miscounts:
                yield image, question.but(answers=(answer,))
