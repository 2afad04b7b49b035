"""The words for sounds that are no species."""

from birdid.taxonomy.species import HUMAN_SPEECH, Species


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Whole labels, as `name_key` gives them. These are no wildlife wherever they stand.
_SPEECH = _words(
    """humanvocal human humans speech humanspeech voice voices humanvoice humanvoices homosapiens talking
    conversation people person"""
)
_OTHER_HUMAN = _words("humannonvocal humanwhistle")
_NOISE = _words(
    """noise background backgroundnoise other silence nocall nobird negative nonevent environmental rain
    wind thunder water engine car traffic vehicle aircraft airplane aeroplane dog fireworks gun powertools
    siren"""
)

# Single words, for the labels of other people's models.
VOICE_WORDS = _words(
    """speech speaking speak voice voices conversation talk talking whisper whispering narration monologue
    babbling babble laugh laughter laughing giggle chuckle chortle snicker shout shouting yell scream
    screaming bellow whoop singing choir chant mantra yodeling rapping humming crying sobbing wail sigh gasp
    groan chatter crowd cheering child children kid baby man woman human people"""
)
INDOOR_WORDS = _words(
    """music musical instrument guitar piano violin trumpet accordion harmonica harp organ cymbal tambourine
    gong xylophone keyboard orchestra saxophone flute door doorbell toilet sink bathtub microwave oven
    cutlery dishes drawer cupboard telephone ringtone typing typewriter printer scissors zipper vacuum
    cleaner washing clock applause clapping snoring coughing cough sneeze sneezing breathing conditioner"""
)
OUTDOOR_WORDS = _words(
    """car cars truck bus train tram motorcycle motorbike bicycle boat ship vehicle traffic road roadway
    street aircraft airplane plane helicopter jet drone engine motor machine machinery idling horn siren
    alarm bell bells church chainsaw saw drill drilling hammer jackhammer mower tractor tool tools gun shot
    gunshot gunfire explosion fireworks fire footsteps rain raindrop wind thunder thunderstorm water stream
    river ocean sea waves surf noise silence static anthropogenic anthrophony geophony dog bark barking cat
    meow"""
)
JOINING_WORDS = _words("and or of by in on the male female acoustic electric air passing playing heavy light")
ANIMAL_WORDS = _words("bats bees bear boar bugs cats cows deer dogs frog goat hare mice pigs seal toad wolf")
WORDS = VOICE_WORDS | INDOOR_WORDS | OUTDOOR_WORDS | ANIMAL_WORDS | {"call", "song", "drum", "buzz", "boom"}
"""None of them is read as a banding code, unless it is in capitals."""


def not_wildlife(name: str, key: str) -> Species | None:
    """`key` is the name's `name_key`."""
    if key in _SPEECH:
        return HUMAN_SPEECH
    if key in _OTHER_HUMAN or key in _NOISE:
        return Species(name, name, kind="human" if key in _OTHER_HUMAN else "noise")
    return None
