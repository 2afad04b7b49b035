"""Each species' best detections as clips, within a budget of bytes and without human speech."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from birdid.errors import AudioError
from birdid.evidence import media
from birdid.evidence.clips import Clip, SpeechScreen, read_clip
from birdid.evidence.rows import Detection
from birdid.parallel import in_order
from birdid.progress import Progress
from birdid.report.charts import Tick, ticks_between
from birdid.store.reader import Results

_MARKUP_BYTES = 2000
_LONGEST_S = 10


class ClipAxes(NamedTuple):
    seconds: list[Tick]
    """From the start of the clip."""
    kilohertz: list[Tick]
    before: float
    """The percentage of the clip that precedes the detection."""
    after: float


def _axes(clip: Clip, detection: Detection) -> ClipAxes:
    length_s = clip.end_s - clip.start_s
    before, after = (
        max(s, 0) / length_s for s in (detection.start_s - clip.start_s, clip.end_s - detection.end_s)
    )
    kilohertz = ticks_between(0, media.top_hz(clip) / 1000, 6)
    return ClipAxes(ticks_between(0, length_s, 7), kilohertz, round(before * 100, 2), round(after * 100, 2))


class ShownClip(NamedTuple):
    detection: Detection
    axes: ClipAxes
    picture: bytes
    sound: bytes

    @property
    def page_bytes(self) -> int:
        return (len(self.picture) + len(self.sound)) * 4 // 3 + _MARKUP_BYTES


@dataclass
class Gallery:
    results: Results
    screen: SpeechScreen | None
    withheld: list[Detection] = field(default_factory=list)
    failures: dict[str, None] = field(default_factory=dict)
    is_full: bool = False

    def fill(
        self,
        candidates: list[list[Detection]],
        each: int,
        budget: int,
        progress: Progress,
    ) -> list[list[ShownClip]]:
        """Every species gets its first clip before any gets a second."""
        sources = [self._clips(own) for own in candidates]
        shown: list[list[ShownClip]] = [[] for _ in candidates]
        for turn in range(each):
            for place, clip in enumerate(in_order(lambda source: next(source, None), sources)):
                progress(turn * len(sources) + place, each * len(sources))
                if clip:
                    budget -= clip.page_bytes
                    if budget < 0:
                        self.is_full = True
                        return shown
                    shown[place].append(clip)
        return shown

    def _clips(self, candidates: list[Detection]) -> Iterator[ShownClip]:
        taken: list[Detection] = []
        for detection in candidates:
            if any(_overlap(detection, other) for other in taken):
                continue
            try:
                clip = self._read(detection)
            except AudioError as error:
                self.failures[str(error)] = None
                continue
            if self.screen and self.screen.holds_speech(clip):
                self.withheld.append(detection)
                continue
            taken.append(detection)
            picture = media.spectrogram(clip, width=480, quality=40)
            yield ShownClip(detection, _axes(clip, detection), picture, media.mp3(clip))

    def _read(self, detection: Detection) -> Clip:
        """What a person drew may be a click or a whole chorus, so it is padded or cut."""
        length_s = detection.end_s - detection.start_s
        pad_s = max(self.results.card.window_s - length_s, 0) / 2 if detection.verdict == "right" else 0
        end_s = detection.start_s + min(length_s, max(_LONGEST_S, self.results.card.window_s))
        return read_clip(self.results, detection._replace(end_s=end_s), pad_s)


def _overlap(one: Detection, other: Detection) -> bool:
    return one.file is other.file and one.start_s < other.end_s and other.start_s < one.end_s
