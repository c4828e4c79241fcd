"""Sources to put into a map, and the usual ways to measure them, in plain NumPy."""

import numpy as np
from astropy.wcs import WCS
from scipy import fft, ndimage


def confusion(side, seed=0):
    """Poisson sources with a steep law of fluxes, a beam of 3 pixels, and white noise."""
    rng = np.random.default_rng(seed)
    spikes = np.zeros(side * side, np.float32)
    count = side * side // 8
    np.add.at(spikes, rng.integers(side * side, size=count), np.minimum(rng.pareto(2, count), 25))
    image = ndimage.gaussian_filter(spikes.reshape(side, side), 3 / 2.355) * 10
    return image + rng.standard_normal(image.shape, np.float32)


def gaussians(shape, x, y, peaks, fwhm):
    """A map of round Gaussians, each evaluated at its exact position."""
    sigma, image = fwhm / 2.355, np.zeros(shape)
    steps = np.arange(-int(5 * sigma) - 1, int(5 * sigma) + 2)
    x, y, peaks = np.broadcast_arrays(x, y, peaks)
    for part in np.array_split(np.arange(len(x)), 1 + len(x) * len(steps) ** 2 // 2**22):
        rows, columns = (np.rint(at[part]).astype(int)[:, None] + steps for at in (y, x))
        down, across = (
            np.exp(-0.5 * ((pixels - at[part, None]) / sigma) ** 2) * (pixels >= 0) * (pixels < n)
            for pixels, at, n in zip((rows, columns), (y, x), shape, strict=True)
        )
        places = (rows % shape[0] * shape[1])[:, :, None] + (columns % shape[1])[:, None, :]
        values = peaks[part, None, None] * down[:, :, None] * across[:, None, :]
        np.add.at(image.reshape(-1), places.ravel(), values.ravel())
    return image


def scattered(allowed, count, rng):
    """Random (x, y) between pixels, on the allowed ones."""
    y, x = np.unravel_index(rng.choice(np.flatnonzero(allowed), count), allowed.shape)
    return x + rng.uniform(-0.5, 0.5, count), y + rng.uniform(-0.5, 0.5, count)


def clustered(allowed, count, rng, members=10, radius=3.0):
    """The same in Gaussian clumps."""
    x, y = (
        np.repeat(at, members) + rng.normal(0, radius, len(at) * members)
        for at in scattered(allowed, 2 + 2 * count // members, rng)
    )
    good = ndimage.map_coordinates(allowed, [y, x], order=0)
    return x[good][:count], y[good][:count]


def apart(allowed, gap, rng):
    """A lattice at a random offset, with each point moved by up to half a pixel."""
    y, x = np.meshgrid(*(np.arange(rng.uniform(0, gap), n - 1, gap) for n in allowed.shape))
    x, y = (at.ravel() + rng.uniform(-0.5, 0.5, at.size) for at in (x, y))
    good = ndimage.map_coordinates(allowed, [y, x], order=0)
    return x[good], y[good]


def lognormal(mean, dex, count, rng):
    width = dex * np.log(10)
    return mean * rng.lognormal(-(width**2) / 2, width, count)


class Habits:
    """The matched filter of a map with holes, and the same after subtracting point sources."""

    def __init__(self, image, valid, beam):
        self.valid, self.beam = valid, beam
        self.squares = fft.fftfreq(len(image))[:, None] ** 2 + fft.rfftfreq(image.shape[1]) ** 2
        inset = ndimage.distance_transform_edt(np.pad(valid, 1))[1:-1, 1:-1]
        self.taper, self.inner = np.sin(np.pi / 2 * np.minimum(inset / 24, 1)) ** 2, inset > 6
        self.point = self.matched(image, beam)

    def source(self, fwhm):
        sigma = fwhm / 2.355
        return 2 * np.pi * sigma**2 * np.exp(-2 * np.pi**2 * sigma**2 * self.squares)

    def matched(self, noise, fwhm):
        """The filter for a unit peak, from that map's spectrum in rings."""
        power = np.abs(fft.rfft2((noise - noise[self.valid].mean()) * self.taper)) ** 2
        place = np.log(self.squares + 4e-5)
        ring = np.unique((3 * place).astype(int).ravel(), return_inverse=True)[1]
        centres, means = (np.bincount(ring, x.ravel()) / np.bincount(ring) for x in (place, power))
        weights = self.source(fwhm) / np.exp(np.interp(place, centres, np.log(means)))
        return weights / fft.irfft2(weights * self.source(fwhm), noise.shape)[0, 0]

    def apply(self, image, weights):
        centred = np.where(self.valid, image - image[self.valid].mean(), 0)
        return fft.irfft2(fft.rfft2(centred) * weights, image.shape)

    def cleaned(self, image, limit):
        """The image less the point sources that peak over the limit."""
        for _ in range(3):
            peaks = self.apply(image, self.point)
            peaks *= (peaks == ndimage.maximum_filter(peaks, 3)) & (peaks > limit)
            image = image - fft.irfft2(fft.rfft2(peaks) * self.source(self.beam), image.shape)
        return image


def read(image, x, y):
    return ndimage.map_coordinates(image, [y, x], order=3, mode="nearest")


def wise_sources(unit):
    """The sources in the WISE image of NGC 5584, away from the galaxy at its centre."""
    import sep

    image = unit.data.astype(float)
    sky = sep.Background(image)
    found = sep.extract(image - sky, 3, err=sky.globalrms, minarea=12)
    found = found[np.hypot(found["x"] - 363, found["y"] - 363) > 130]
    return WCS(unit.header).pixel_to_world(found["x"], found["y"])
