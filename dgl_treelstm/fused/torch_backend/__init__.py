"""The back end for any dtype and device."""
