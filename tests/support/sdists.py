"""Making sdists and looking into them."""

import tarfile


def make_sdist(xbuild, project, *args, **options):
    (path,) = xbuild("sdist", project, *args, **options).lines
    return xbuild.cwd / path


def names(sdist):
    with tarfile.open(sdist) as archive:
        return sorted(name.partition("/")[2] for name in archive.getnames())


def unpack(sdist, directory):
    with tarfile.open(sdist) as archive:
        archive.extractall(directory, filter="data")
    return directory / sdist.name.removesuffix(".tar.gz")
