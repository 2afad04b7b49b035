"""Everything that decides how a model is trained. The named recipes are in `recipes.toml`."""

import math
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from birdid.errors import UsageError
from birdid.models.card import Frontend
from birdid.tables.reading import read_text

DEFAULT = "default"
_FREE_TEXT = ("about", "place_recipe", "trunk")
_RETIRED_KEYS = ("teacher",)
"""Model files of format 1, and the recipes printed with them, still hold these."""

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The defaults are the plain network of Schlüter 2018. docs/training.md explains each key."""

    about: str = ""
    network: Literal[
        "plain", "residual", "timm", "koh-resnet18", "koh-resnet34", "koh-inception", "metadata", "joint"
    ] = "plain"
    attention_heads: Annotated[int, msgspec.Meta(ge=0)] = 0
    trunk: str = "tf_efficientnetv2_b0.in1k"
    pretrained: bool = True
    depths: tuple[Count, ...] = ()
    drop_path: Share = 0.0
    dropout: Share = 0.0

    sample_rate: Annotated[int, msgspec.Meta(ge=4000, le=96_000)] = 22_050
    fft_size: Annotated[int, msgspec.Meta(ge=64, le=8192)] = 1024
    hop: Count = 315
    bands: Count = 80
    lowest_hz: Amount = 27.5
    highest_hz: Positive = 10_000
    window_s: Positive = 5.0

    shortest_s: Positive = 5.0
    longest_s: Positive = 30.0
    validation_s: Positive = 30.0
    augment: bool = False
    balance: Share = 0.0
    none_share: Share = 0.0625

    min_signal: Share = 0.001
    top_up_to: Annotated[int, msgspec.Meta(ge=0)] = 60
    noisy_copies: bool = True
    normalise: bool = True

    fields: tuple[Literal["date", "time", "location", "elevation"], ...] = (
        "date",
        "time",
        "location",
        "elevation",
    )
    phases: Count = 3
    metadata_noise: Literal["none", "fine", "small", "medium", "high", "broad"] = "medium"
    hidden: tuple[Count, ...] = (256, 512)
    date_periods: tuple[Positive, ...] = ()
    time_periods: tuple[Positive, ...] = ()
    location_periods: tuple[Positive, ...] = ()
    elevation_periods: tuple[Positive, ...] = ()
    place_recipe: str = ""
    place_weight: Amount = 0.33

    loss: Literal["softmax", "detection"] = "softmax"
    targets: Literal["fg", "fg-bg"] = "fg"
    born_again: bool = False
    start_share: Share = 0.0

    batch_size: Annotated[int, msgspec.Meta(ge=2)] = 16
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    learning_rate: Positive = 1e-3
    weight_decay: Amount = 0.0
    schedule: Literal["plateau", "cosine", "constant"] = "plateau"
    updates: Count = 1_000_000
    epochs: Amount = 0
    validate_every: Count = 1000
    monitor: Literal["loss", "map"] = "loss"
    patience: Count = 10
    drops: Count = 3
    drop_factor: Share = 0.1

    def __post_init__(self) -> None:
        if not self.lowest_hz < self.highest_hz <= self.sample_rate / 2:
            raise ValueError("highest_hz must lie between lowest_hz and half the sample_rate")
        if self.shortest_s > self.longest_s:
            raise ValueError("shortest_s must not exceed longest_s")
        if self.network in ("plain", "residual"):
            if self.bands != 80:
                raise ValueError("the plain and residual networks need 80 bands")
            if min(self.shortest_s, self.window_s, 3) * self.sample_rate < 102 * self.hop + self.fft_size:
                raise ValueError("shortest_s and window_s must hold the network's 103 frames")
        if not self.fields:
            raise ValueError("fields must not be empty")

    @property
    def uses_images(self) -> bool:
        return self.network.startswith("koh-")

    @property
    def input_s(self) -> float:
        """How much audio the network takes at once in prediction."""
        return 1.0 if self.uses_images else self.window_s

    @property
    def frontend(self) -> Frontend:
        return Frontend(
            kind="log-mel-image" if self.uses_images else "stft",
            sample_rate=self.sample_rate,
            fft_size=self.fft_size,
            hop=self.hop,
            bins=math.floor(self.highest_hz * self.fft_size / self.sample_rate) + 1,
            min_signal=self.min_signal if self.uses_images else 0,
        )


@cache
def presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("recipes.toml").read_text("utf-8"))


def _expanded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`base` names the recipe that the other keys change."""
    own = {key: value for key, value in settings.items() if key != "base"}
    if "base" not in settings:
        return own
    if str(settings["base"]) not in presets():
        raise UsageError(
            f"there is no recipe or file '{settings['base']}'. `birdid recipes` lists the names."
        )
    return _expanded(presets()[settings["base"]]) | own


def _lower_case(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keys and choices may be typed in any case; free text and file names keep theirs."""
    return {
        key.lower(): value.lower() if isinstance(value, str) and key.lower() not in _FREE_TEXT else value
        for key, value in settings.items()
    }


def parse_change(change: str) -> tuple[str, Any]:
    """`key=value` as typed on a command line, where strings need no quotes."""
    key, equals, value = change.partition("=")
    if not equals:
        raise UsageError(f"'{change}' should look like key=value")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def recipe_from(settings: Mapping[str, Any]) -> Recipe:
    return msgspec.convert({key: settings[key] for key in settings if key not in _RETIRED_KEYS}, Recipe)


def load_recipe(name_or_file: str | Path = DEFAULT, **changes: Any) -> Recipe:
    try:
        settings: dict[str, Any] = {"base": str(name_or_file)}
        if str(name_or_file) not in presets() and Path(name_or_file).is_file():
            written = tomllib.loads(read_text(Path(name_or_file)))
            if not written:
                raise UsageError(f"the recipe {name_or_file} is empty. `birdid recipes default` prints one.")
            settings = {"base": DEFAULT} | _lower_case(written)
        return recipe_from(_expanded(settings) | _lower_case(changes))
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise UsageError(f"recipe {name_or_file}: {error}. docs/training.md lists the keys.") from error
