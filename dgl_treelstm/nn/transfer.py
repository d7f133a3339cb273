from ..transfer import to_device as to_device
