"""Telling sounds, videos, medical scans and other files from their first bytes."""

import contextlib
import re
import zlib

# Each is also its usual extension. The signatures are long enough that pixels never spell them.
_SIGNATURES = {
    "wav": rb"(RIFF|RF64)....WAVE",
    "avi": rb"RIFF....AVI ",
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "opus": rb"OggS\0.{23}OpusHead",
    "ogg": rb"OggS\0\x02",
    "aiff": rb"FORM....AIF[FC]",
    "au": rb"\.snd\0\0",
    "mid": rb"MThd\0\0\0\x06",
    "sph": rb"NIST_1A\n",
    "mp3": rb"ID3[\2-\4]\0.[\0-\x7f]{4}",
    "m4a": rb"\0\0..ftypM4[AB] ",
    "mov": rb"\0\0..ftypqt  ",
    "mp4": rb"\0\0..ftyp(?!avi[fs]|hei|hev|m[is]f1)",
    "webm": rb"\x1a\x45\xdf\xa3.{0,60}\x42\x82\x84webm",
    "mkv": rb"\x1a\x45\xdf\xa3.{0,60}matroska",
    "flv": rb"FLV\x01.\0\0\0\x09",
    "mpg": rb"\0\0\x01\xba.{8,17}\0\0\x01\xbb",
    "wmv": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "dcm": rb".{128}DICM\x02\0",
    "nii": rb".{344}n\+1\0|....n\+2\0\r\n\x1a\n",
    "nrrd": rb"NRRD000\d",
    "mha": rb"ObjectType = Image",
    "npy": rb"\x93NUMPY",
    "h5": rb"\x89HDF\r\n\x1a\n",
    "mat": rb"MATLAB \d\.\d MAT-file",
    "pdf": rb"%PDF-\d",
    "npz": rb"PK\3\4.{26}[\w/.-]+\.npy",
    "zip": rb"PK\3\4.\0",
}
FILE_TYPES = (*_SIGNATURES, "gz", "nii.gz")
_ANY = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), one) for name, one in _SIGNATURES.items()), re.DOTALL
)
_MP3_KILOBITS = (
    (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),  # MPEG 1
    (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
)
_MP3_HERTZ = (44100, 48000, 32000)
_MP3_FRAMES = 4
_NIFTI_HEADER = 352


def file_type(data: bytes) -> str | None:
    """The usual extension of a file that is no picture, without its dot."""
    if match := _ANY.match(data):
        return match.lastgroup
    if data.startswith(b"\x1f\x8b\x08"):
        with contextlib.suppress(zlib.error):
            inner = zlib.decompressobj(31).decompress(data[:4096], _NIFTI_HEADER)
            return "nii.gz" if (match := _ANY.match(inner)) and match["nii"] else "gz"
    return "mp3" if _has_mp3_frames(data) else None


def _has_mp3_frames(data: bytes) -> bool:
    """Without a tag it starts like a light pixel, so several frames must follow each other."""
    start = 0
    for _ in range(_MP3_FRAMES):
        head = data[start : start + 6]
        if len(head) < 6 or head[0] != 0xFF or head[1] & 0xE6 != 0xE2 or head[:2] != data[:2]:
            return False
        version, rate, hertz = head[1] >> 3 & 3, head[2] >> 4, head[2] >> 2 & 3
        is_flat_colour = head[:3] == head[3:] or head[:2] == head[4:]
        if version == 1 or rate in (0, 15) or hertz == 3 or is_flat_colour:
            return False
        per_kilobit = 288_000 if version == 0 else 144_000  # MPEG 2.5 has a quarter of the rate
        start += per_kilobit * _MP3_KILOBITS[version != 3][rate - 1] // _MP3_HERTZ[hertz]
        start += head[2] >> 1 & 1
    return True
