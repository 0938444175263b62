"""The roles that train a model on sets."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

from numpy.typing import NDArray
from pydantic import BaseModel

from cfsdk._data.photo import Photo
from cfsdk._data.scene import Box, Question, Value
from cfsdk._data.sets import CounterfactualSet
from cfsdk._errors import UserError
from cfsdk._roles.plugin import Plugin
from cfsdk._roles.scoring import Batch, Block

if TYPE_CHECKING:
    from torch import Tensor


class Adaptation(Value):
    """Where LoRA goes.

    Attributes:
        rank: LoRA's r.
        alpha: LoRA's alpha.
        vision: How many top layers adapt besides the head, or None if the tower is frozen whole.
        text: The same for the text tower.
    """

    rank: int
    alpha: float
    vision: int | Literal["all"] | None
    text: int | Literal["all"] | None


@dataclass(frozen=True)
class Scores:
    """A model's answer to some blocks.

    Attributes:
        blocks: An (images, texts) tensor of similarities for each block, unscaled.
        images: The distinct images.
        texts: The distinct texts.
        image_features: A row for each of those images.
        text_features: A row for each of those texts.
    """

    blocks: "list[Tensor]"
    images: list[bytes] = field(repr=False)
    texts: list[str]
    image_features: "Tensor"
    text_features: "Tensor"


class Model(Plugin, ABC):
    """Scores images against texts, takes LoRA, and exports itself. It loads its weights when first used.

    Attributes:
        abilities: What it can do besides scoring. "embeddings" means that an image's or a text's features are one or
            more unit vectors, which mean something by themselves, and that training scores are their `compare`.
            "pixels" means that it has `encode_pixels`, and "generation" that it has `generate`.
    """

    role = "model"
    abilities: ClassVar[tuple[str, ...]] = ("embeddings",)

    @classmethod
    def recognises(cls, checkpoint: str) -> bool:
        """Say whether this is a value for its option `checkpoint`, so that `cfsdk eval` can choose the model."""
        return False

    def device_precision(self) -> str | None:
        return "fp32"

    def require(self, ability: str, cure: str) -> None:
        """Raise `UserError`, ending with the sentence `cure`, unless the model has an ability. Call it in `check`."""
        if ability not in self.abilities:
            raise UserError(f"it needs {ability}, which this model does not give. {cure}")

    @property
    def scores_are_cosines(self) -> bool:
        """Whether `score` gives filters and evaluators the cosines of its embeddings."""
        return "embeddings" in self.abilities

    def read(self, text: str) -> tuple[Hashable, bool]:
        """Return what the model sees of a text, such as its token ids, and whether it had to be cut to fit."""
        return text, False

    def falls_back(self, text: str) -> bool:
        """Say whether it cannot apply its own method to a text, and uses a simpler one. Results count such texts."""
        return False

    @abstractmethod
    def encode_images(self, images: Sequence[bytes], whole: bool) -> "Tensor":
        """Return features with one row for each encoded image. `whole` is as in `Block`."""

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> "Tensor":
        """Return features with one row for each text."""

    def encode_pixels(self, pixels: "Tensor") -> "Tensor":
        """Return the features of (images, 3, height, width) RGB values from 0 to 1, with gradients to those."""
        raise NotImplementedError

    def generate(self, images: Sequence[bytes], prompts: Sequence[str]) -> list[str]:
        """Return the likeliest reply to each encoded image and its prompt."""
        raise NotImplementedError

    def word_maps(self, photo: Photo, texts: Sequence[str]) -> Mapping[str, NDArray[Any]]:
        """Return, for the report, how strongly each word of some texts shows in a (rows, columns) grid over a photo."""
        return {}

    @property
    def separable(self) -> bool:
        """Whether every score is the `compare` of features that were encoded apart. Benchmarks then encode once."""
        return type(self).score is Model.score

    def compare(self, images: "Tensor", texts: "Tensor") -> "Tensor":
        """Return the (images, texts) similarities of some features. By default they are unit vectors."""
        return images @ texts.T

    def score(self, blocks: Sequence[Block]) -> Scores:
        """Answer blocks that agree on `whole`, encoding each distinct image and text once."""
        (whole,) = {block.whole for block in blocks}
        rows = {image: row for row, image in enumerate(dict.fromkeys(i for block in blocks for i in block.images))}
        columns = {text: row for row, text in enumerate(dict.fromkeys(t for block in blocks for t in block.texts))}
        images, texts = self.encode_images(list(rows), whole), self.encode_texts(list(columns))
        answers = [
            self.compare(images[[rows[image] for image in block.images]], texts[[columns[t] for t in block.texts]])
            for block in blocks
        ]
        return Scores(answers, list(rows), list(columns), images, texts)

    @property
    def shortlist(self) -> int | None:
        """How many of the search index's best images are ranked again by `score`. With None it has no index."""
        return (0 if self.separable else 100) if "embeddings" in self.abilities else None

    def index_images(self, images: Sequence[bytes]) -> "Tensor":
        """Return the one or more unit vectors that the search index keeps of each encoded image."""
        return self.encode_images(images, False)

    def index_texts(self, texts: Sequence[str]) -> "Tensor":
        """Return a unit vector for each text, whose cosines with those choose the shortlist."""
        return self.encode_texts(texts)

    @property
    @abstractmethod
    def scale(self) -> "Tensor":
        """The factor that turns similarities into logits."""

    @property
    @abstractmethod
    def bias(self) -> "Tensor":
        """The offset that a sigmoid loss adds to the logits. The trainer may change it in place."""

    @property
    @abstractmethod
    def has_bias(self) -> bool:
        """Whether the weights came with a bias. If not, the trainer calibrates one."""

    def preprocessing(self) -> Mapping[str, str]:
        """Say, for an export's card, how its "Images" and "Texts" must be prepared."""
        return {}

    def expect(self, adaptation: Adaptation) -> None:
        """Learn in advance which layers will stay frozen, so that their results can be cached for every stage."""

    @abstractmethod
    def add_adapter(self, adaptation: Adaptation) -> "dict[str, Tensor]":
        """Attach a new adapter, and return its weights by name."""

    @abstractmethod
    def save_adapter(self, folder: Path) -> None:
        """Write the adapter and the bias into a new folder."""

    @abstractmethod
    def load_adapter(self, folder: Path) -> None:
        """Attach a saved adapter. `unload` takes it off again."""

    def scale_adapter(self, scale: float) -> None:
        """Apply only this share of a loaded adapter's change: 0 gives the base model, and 1 the tuned one."""
        raise UserError("this model cannot scale its adapter. Export it without --scale or --curve.")

    @abstractmethod
    def export(self, folder: Path, format: str | None = None) -> None:
        """Write a plain checkpoint, with any adapter merged in, into a new folder."""


@dataclass(frozen=True)
class LossValue:
    """The scalar to minimise, and named parts of it for the loss curve."""

    total: "Tensor"
    terms: "dict[str, Tensor]" = field(default_factory=dict)


class Loss(Plugin, ABC):
    """Turns scores or embeddings, and labels, into a number to minimise. It may also be a `torch.nn.Module`."""

    role = "loss"

    def __new__(cls, *arguments: Any, **_: Any) -> Self:
        # Neither base's `__init__` calls the other's, so both are set up here, whichever a subclass goes on to call.
        loss: Any = super().__new__(cls)
        if (torch := sys.modules.get("torch")) and isinstance(loss, torch.nn.Module):
            torch.nn.Module.__init__(loss)
            loss.call_super_init = True
            if arguments and isinstance(arguments[0], BaseModel):
                loss.options = arguments[0]
        return cast(Self, loss)

    def __init__(self, options: BaseModel | None = None, /, **values: Any) -> None:
        super().__init__(vars(self).get("options") if options is None and not values else options, **values)

    def parameters(self, recurse: bool = True) -> "Iterable[Tensor]":
        """Return its own tensors, which are trained, checkpointed and stored. A module's are its parameters."""
        return super().parameters(recurse) if hasattr(super(), "parameters") else ()  # type: ignore[misc]

    @abstractmethod
    def compute(self, batch: Batch) -> LossValue:
        """Ask the batch for the scores that are needed, and return the loss. Pairs labelled 0 must not count."""


@dataclass(frozen=True)
class Reply:
    """What a model wrote in answer to a question.

    Attributes:
        text: All of it.
        answer: Its answer alone, in lower case, or None if it abstains.
        boxes: The regions that it gives as evidence.
        well_formed: Whether it has the form that the trainer teaches.
    """

    text: str
    answer: str | None
    boxes: tuple[Box, ...]
    well_formed: bool


class Reward(Plugin, ABC):
    """Says how good a reply is, for a trainer that learns from a model's own replies."""

    role = "reward"

    @abstractmethod
    def reward(self, reply: Reply, question: Question) -> float:
        """Return a finite number, about -1 to 1. Only its differences between replies to one input count."""


class Trainer(Plugin, ABC):
    """Fits an adapter.

    Attributes:
        distributed: Whether it can share its work. Under `accelerate launch`, `train` is then called in every process,
            with `torch.distributed` set up. Only the first process's figures and adapter are kept.
        uses_loss: Whether it learns from the run's loss. If not, the report and the model card do not name that.
    """

    role = "trainer"
    distributed: ClassVar[bool] = False
    uses_loss: ClassVar[bool] = True

    def device_precision(self) -> str | None:
        return "fp32"

    def adaptation(self) -> Adaptation | None:
        """Say where LoRA will go, if anywhere."""
        return None

    def check_inputs(self, loss: Loss, max_images: int) -> None:
        """Raise `UserError` if it cannot train with this loss, or on so few images. It follows every `check`."""

    def caveats(self) -> Sequence[str]:
        """Say, after `train`, what it did otherwise than its options suggest. Reports and ablations repeat these."""
        return ()

    @abstractmethod
    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterable[dict[str, float]]:
        """Train the model in place, yielding each step's "loss" and other figures.

        `sets` are read from disk on demand, and may not fit in memory together. Keep what is needed to resume in the
        folder `checkpoints`. After resuming, yield the earlier steps first, each with the figure `"replayed": 1.0`,
        so that observers are not told of them again. Train the loss's `parameters` too. `kit.TrainingLoop` does both.
        """
