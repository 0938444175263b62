"""A frozen model that judges images: checked early, loaded late, and with its results kept on disk."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from cfsdk import Context, UserError
from cfsdk_plugins.models.checkpoint import Checkpoint
from cfsdk_plugins.models.options import CheckpointOptions


class Pretrained:
    """A transformers model and its processor. Nothing imports torch until a result is asked for.

    Attributes:
        model_type: The `model_type` that the checkpoint's config must have.
        family: What to call such checkpoints in a message.
        auto_class: The name of the transformers class that loads the model.
        revision: Raise it when a change of code changes the stored results.
    """

    model_type: ClassVar[str]
    family: ClassVar[str]
    auto_class: ClassVar[str]
    revision: ClassVar[int] = 1

    def __init__(self, options: CheckpointOptions, context: Context) -> None:
        self.checkpoint = Checkpoint(options.checkpoint, options.revision, options.allow_pickle)
        self._context = context

    def check(self) -> None:
        """Raise `UserError` unless the checkpoint is of the right family and has weights that may be loaded."""
        if (found := self.checkpoint.config.get("model_type")) != self.model_type:
            raise UserError(f'{self.checkpoint.name} is a "{found}" model. Set `checkpoint` to {self.family}.')
        self.checkpoint.is_pickled  # noqa: B018 - raises if there are no usable weights.

    def fetch(self) -> None:
        """Download the files, without loading them: there may turn out to be nothing to judge."""
        self.checkpoint.folder  # noqa: B018

    def unload(self) -> None:
        """Free the weights. They are loaded again if they are needed."""
        vars(self).pop("_loaded", None)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The model and its processor."""
        import torch
        import transformers

        from cfsdk_plugins.models.network import quietly

        folder, name = self.checkpoint.folder, self.checkpoint.name
        safe = not self.checkpoint.is_pickled
        try:
            with quietly():
                model, found = getattr(transformers, self.auto_class).from_pretrained(
                    folder, dtype=torch.float32, use_safetensors=safe, trust_remote_code=False, output_loading_info=True
                )
                processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # A damaged file raises whatever its parser does.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise UserError(
                f"{name} cannot be loaded ({cause}). Download or save the checkpoint again, with its processor."
            ) from None
        if missing := sorted(found["missing_keys"]):
            raise UserError(
                f"{name} lacks {len(missing)} of its weights, such as {missing[0]}. Use a whole checkpoint."
            )
        return model.requires_grad_(False).eval().to(self._context.device), processor

    def _store(self, what: str) -> Path:
        """Return the cache folder for one kind of result of these weights."""
        name = hashlib.sha256(f"{self.checkpoint.version} {self.revision}".encode()).hexdigest()[:20]
        return self._context.cache / "activations" / f"{name}-{what}"
