import pickle as pickle
from typing import TYPE_CHECKING as TYPE_CHECKING
from typing import Any as Any
from typing import BinaryIO as BinaryIO
from typing import NamedTuple as NamedTuple
from typing import NoReturn as NoReturn
from typing import TextIO as TextIO
from typing import TypeVar as TypeVar

def encode_json(value: object) -> str: ...
def decode_json(data: bytes) -> Any: ...
