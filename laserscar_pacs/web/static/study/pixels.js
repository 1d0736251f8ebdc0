// Measurements of a photograph, from a small copy of it.

const SIZE = 96;
const BLACK = 10;
const STRONGEST_GAIN = 8;

function pixelsOf(photograph) {
  if (!photograph.pixels) {
    const canvas = new OffscreenCanvas(SIZE, SIZE).getContext("2d");
    canvas.drawImage(photograph, 0, 0, SIZE, SIZE);
    const { data } = canvas.getImageData(0, 0, SIZE, SIZE);
    photograph.pixels = Array.from({ length: SIZE ** 2 }, (_, n) => data.subarray(4 * n, 4 * n + 3));
  }
  return photograph.pixels;
}

/** The share of its width, about the middle, outside which all is black. */
export function litShare(photograph) {
  const reach = (pixel, n) => (Math.max(...pixel) > BLACK ? Math.abs((n % SIZE) + 0.5 - SIZE / 2) + 1.5 : 0);
  return (2 * Math.max(...pixelsOf(photograph).map(reach))) / SIZE;
}

/** Each channel's gain and offset, to spread the retina's own levels over the whole range. */
export function levelsOf(photograph) {
  const pixels = pixelsOf(photograph);
  const reddest = Math.max(...pixels.map(([red]) => red));
  const lit = pixels.filter(([red]) => red >= reddest / 5);
  return [0, 1, 2].map((channel) => {
    const values = lit.map((pixel) => pixel[channel] / 255).sort((a, b) => a - b);
    const [low, high] = [0.01, 0.995].map((share) => values[Math.floor(share * values.length)]);
    const gain = Math.min(STRONGEST_GAIN, 0.9 / (high - low));
    return [gain, 0.05 - gain * low];
  });
}
