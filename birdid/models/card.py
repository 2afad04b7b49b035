"""The card that a model file carries: all that is needed to run its graphs and to read their answers."""

from typing import Any, Literal

import msgspec

from birdid.taxonomy.species import Species

FORMAT_VERSION = 1


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Frontend(_Section, frozen=True, kw_only=True):
    """How samples become a graph's input. `kind` is a key of `frontends.FRONTENDS`."""

    kind: Literal["waveform", "stft", "log-mel-image"] = "waveform"
    sample_rate: int
    fft_size: int = 0
    hop: int = 0
    bins: int = 0
    """How many of the lowest STFT bins are kept."""
    min_signal: float = 0.0
    """For images: a window with a smaller share of pixels that stand out is not scored."""


class Geometry(_Section, frozen=True, kw_only=True):
    """In frames, for a fully convolutional graph that can take a whole recording in one pass."""

    receptive_field: int
    stride: int
    padding: int
    attention_heads: int = 0


class Member(_Section, frozen=True, kw_only=True):
    graph: str
    """The name of the part of the model file that holds the graph."""
    output: str = "logits"
    classes: tuple[int, ...] | None = None
    """For each output, its index in the card's species, or -1 to ignore it. None: all, in order."""
    weight: float = 1.0


class AudioMember(Member, frozen=True, kw_only=True):
    """A graph from a batch of windows to one score for each class."""

    frontend: Frontend
    window_s: float
    gives: Literal["logits", "probabilities"] = "logits"
    embedding: str | None = None
    """The output that holds the embeddings, if there is one."""
    batch_size: int = 4
    """The most windows in one run of the graph."""
    geometry: Geometry | None = None


class Encoding(_Section, frozen=True, kw_only=True):
    """How metadata becomes the input of a metadata network."""

    fields: tuple[Literal["date", "time", "location", "elevation"], ...]
    phases: int
    mean: tuple[float, float, float]
    """Of latitude, longitude and elevation in the training set."""
    deviation: tuple[float, float, float]
    periods: dict[str, tuple[float, ...]] = {}
    """For a field, the periods of further waves over it, in days, minutes, degrees or metres."""


class PlaceMember(Member, frozen=True, kw_only=True):
    """A graph from date and place to the species to expect.

    With an `encoding` it is a metadata network, whose logits are added to those of the audio. Without, it is
    a range model from `[latitude, longitude, week]` to probabilities, which only says what is unexpected.
    """

    encoding: Encoding | None = None
    threshold: float = 0.03
    """A species is unexpected under this probability or, for a network, this multiple of an even share."""


class Calibration(_Section, frozen=True, kw_only=True):
    """confidence = sigmoid(scale * logit - competition * log(1 + sum of exp(other logits)) + bias)

    The defaults give a plain sigmoid. `competition = 1` gives a softmax with a "none of these" logit of 0.
    """

    scale: float = 1.0
    competition: float = 0.0
    bias: float = 0.0


class Card(_Section, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    name: str
    version: str = "1"
    description: str = ""
    license: str = ""
    credits: tuple[str, ...] = ()
    species: tuple[Species, ...]
    window_s: float
    """The length of a scored window. A member with shorter windows covers it with several."""
    audio: tuple[AudioMember, ...] = ()
    place: tuple[PlaceMember, ...] = ()
    calibration: Calibration = Calibration()
    min_confidence: float = 0.25
    """The default threshold for a detection."""
    locales: tuple[str, ...] = ()
    """Each has a part `names/LOCALE`: UTF-8, one common name a line, in the order of `species`."""
    training: dict[str, Any] = {}
    """The recipe and what was measured in training. For people: nothing reads it."""

    @property
    def gives_embeddings(self) -> bool:
        return any(member.embedding for member in self.audio)

    @property
    def wildlife_count(self) -> int:
        """Its classes, without those of noise and speech."""
        return sum(species.kind == "wildlife" for species in self.species)
