//! Daily and idle reset, judged when a turn begins, so that silence costs nothing.

use chrono::{DateTime, Local, TimeDelta, TimeZone};
use openclaw_protocol::session_key::SessionKey;

use crate::clock::Millis;
use crate::config::{Config, Reset, ResetMode, Session};

const DEFAULT_HOUR: u32 = 4;

/// The reason, if a conversation whose last turn was at `last` is over by `now`.
pub fn has_expired(
    config: &Config,
    key: &SessionKey,
    channel: &str,
    last: Millis,
    now: Millis,
) -> Option<&'static str> {
    let rule = rule(&config.session, key, channel);
    let idle = rule.idle_minutes.is_some_and(|minutes| now - last > Millis::from(minutes.get()) * 60_000);
    let hour = rule.at_hour.unwrap_or(DEFAULT_HOUR);
    let new_day = || match config.agents.defaults.user_timezone {
        Some(zone) => day(&zone, now, hour) > day(&zone, last, hour),
        None => day(&Local, now, hour) > day(&Local, last, hour),
    };
    match rule.mode.or(rule.at_hour.map(|_| ResetMode::Daily)) {
        Some(ResetMode::None) => None,
        Some(ResetMode::Daily) if new_day() => Some("daily"),
        _ => idle.then_some("idle"),
    }
}

/// The channel's rule, else that of the session's type, over the general one.
fn rule(settings: &Session, key: &SessionKey, channel: &str) -> Reset {
    let types = &settings.reset_by_type;
    let of_type = if key.parent().is_some() {
        types.thread
    } else if key.is_room() {
        types.group
    } else {
        types.direct
    };
    let own = settings.reset_by_channel.get(channel).copied().or(of_type).unwrap_or_default();
    let general = settings.reset.unwrap_or_default();
    Reset {
        mode: own.mode.or(general.mode),
        at_hour: own.at_hour.or(general.at_hour),
        idle_minutes: own.idle_minutes.or(general.idle_minutes).or(settings.idle_minutes),
    }
}

/// The date of a day that begins at `hour` on the wall clock, which a change of the clocks cannot skip or repeat.
fn day(zone: &impl TimeZone, at: Millis, hour: u32) -> Option<chrono::NaiveDate> {
    let wall = DateTime::from_timestamp_millis(at)?.with_timezone(zone).naive_local();
    Some((wall - TimeDelta::hours(hour.into())).date())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_end_a_conversation_at_the_right_time() {
        let at = |text: &str| DateTime::parse_from_rfc3339(&format!("2026-03-{text}:00Z")).unwrap().timestamp_millis();
        let daily = json!({"reset": {"mode": "daily"}});
        let in_the_gap = json!({"reset": {"mode": "daily", "atHour": 2}});
        let groups = json!({"resetByType": {"group": {"mode": "idle", "idleMinutes": 10}}});
        let spared = json!({"reset": {"mode": "daily"}, "resetByChannel": {"irc": {"mode": "none"}}});
        for (session, key, last, now, expected) in [
            (json!({}), "main", "01T00:00", "28T00:00", None),
            (daily.clone(), "main", "10T02:59", "10T03:00", Some("daily")),
            (daily, "main", "10T03:00", "11T02:59", None),
            (in_the_gap, "main", "29T00:59", "29T01:00", Some("daily")),
            (json!({"idleMinutes": 60}), "main", "10T10:00", "10T11:00", None),
            (json!({"idleMinutes": 60}), "main", "10T10:00", "10T11:01", Some("idle")),
            (groups.clone(), "irc:group:#a", "10T10:00", "10T10:11", Some("idle")),
            (groups, "main", "10T10:00", "10T10:11", None),
            (spared, "main", "01T00:00", "28T00:00", None),
        ] {
            let config = json!({"session": session, "agents": {"defaults": {"userTimezone": "Europe/Berlin"}}});
            let key = SessionKey::parse(key, "main").unwrap();
            let expired = has_expired(&serde_json::from_value(config).unwrap(), &key, "irc", at(last), at(now));
            assert_eq!(expired, expected, "{session} from {last} to {now}");
        }
    }
}
