"""The executor side of topicscan: text and samplers on Arrow and NumPy. All of it is internal."""

# Raise it with any change to a bit of what a model gives a document. --incremental checks it.
SAMPLER_VERSION = 2

if _archive := getattr(__spec__.loader, "archive", None):
    from topicscan_udfs.kernel_cache import unpacked

    __path__ = [unpacked(_archive, __name__)]
