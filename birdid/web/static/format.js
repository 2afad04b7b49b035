// Numbers, times and verdicts as the workspace writes them.

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const NUMBERS = new Intl.NumberFormat("en");

export const number = (value) => NUMBERS.format(value);

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export const share = (value) => `${Math.round(value * 100)}%`;

export const score = (value) => value.toFixed(2);

/** Seconds into a recording: 0:07.5 or 14:03:20. */
export function offset(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** The seconds that `offset` wrote, or NaN. */
export const parseOffset = (text) => text.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);

/** An ISO date or time as the clock at the site showed it, whatever the zone of this computer. */
export function moment(iso) {
  if (!iso) return "";
  const [year, month, day] = iso.slice(0, 10).split("-").map(Number);
  const time = iso.slice(11, 16);
  return `${day} ${MONTHS[month - 1]} ${year}${time && `, ${time}`}`;
}

export const siteAndTime = (clip) => [clip.recording.site, moment(clip.time)].filter(Boolean).join(" · ");

export const fileAndOffset = (clip) => `${clip.recording.name} at ${offset(clip.start_s, 1)}`;
