// Spells times as the pages do: in UTC, and saying so. A time is in seconds since 1970.

const secondsInDay = 86400;

const spell = (time, parts) => new Date(time * 1000).toLocaleString("en", { ...parts, hourCycle: "h23", timeZone: "UTC" });

const dateOf = (time) => spell(time, { month: "short", day: "numeric" });

// A step is the time from one figure to the next. Seconds are spelt only where a step is under a minute.
const clockOf = (time, step) => spell(time, { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined });

export function spellTime(time, step = 1) {
  return step < secondsInDay ? `${dateOf(time)} ${clockOf(time, step)} UTC` : `${dateOf(time)} UTC`;
}

// An axis's labels have a second line, with the zone under the first and the date wherever a day begins.
export function spellTicks(times, step) {
  return times.map((time, i) => {
    if (step >= secondsInDay) return i === 0 ? `${dateOf(time)}\nUTC` : dateOf(time);
    if (i === 0) return `${clockOf(time, step)}\n${dateOf(time)} UTC`;
    return dateOf(time) === dateOf(times[i - 1]) ? clockOf(time, step) : `${clockOf(time, step)}\n${dateOf(time)}`;
  });
}
