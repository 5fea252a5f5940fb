/** Whisper takes 16 kHz audio in windows of 400 samples, whose Fourier transform has this many frequencies. */
export const FREQUENCIES = 201;

const HIGHEST_HERTZ = 8000;

/** Slaney's scale is linear up to 1 kHz, which is mel 15, and logarithmic above. */
const KNEE = { hertz: 1000, mel: 15 };
const LOG_STEP = Math.log(6.4) / 27;

/** Whisper's triangular mel filters, each with an area of one. Each filter is a row of `FREQUENCIES` numbers. */
export function melFilters(count: number): Float32Array {
  const highest = KNEE.mel + Math.log(HIGHEST_HERTZ / KNEE.hertz) / LOG_STEP;
  const edge = (index: number) => {
    const mel = (highest * index) / (count + 1);
    return KNEE.hertz * (mel < KNEE.mel ? mel / KNEE.mel : Math.exp((mel - KNEE.mel) * LOG_STEP));
  };
  return Float32Array.from({ length: count * FREQUENCIES }, (_, at) => {
    const filter = Math.floor(at / FREQUENCIES);
    const hertz = ((at % FREQUENCIES) * HIGHEST_HERTZ) / (FREQUENCIES - 1);
    const [low, peak, high] = [edge(filter), edge(filter + 1), edge(filter + 2)];
    return (Math.max(0, Math.min((hertz - low) / (peak - low), (high - hertz) / (high - peak))) * 2) / (high - low);
  });
}
