//! `cron next`.

use chrono::{DateTime, SecondsFormat, TimeZone, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule, Seconds};
use openclaw_tests::{Scene, assert_has};
use serde_json::{Value, json};

async fn next(scene: &Scene, expr: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let ran = scene.cli(&["cron", "next", expr, "--tz", zone, "--after", after, "--count", &count.to_string()]).await;
    ran.ok().lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn the_cases_on_which_two_other_libraries_agree() {
    let scene = Scene::new(json!({})).await;
    let cases: Vec<Value> =
        include_str!("cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 30);
    for case in cases {
        let text = |key: &str| case[key].as_str().unwrap();
        assert_eq!(json!(next(&scene, text("expr"), text("tz"), text("after"), 3).await), case["next"], "{case}");
    }
}

#[tokio::test]
async fn clock_changes_and_rare_forms() {
    let scene = Scene::new(json!({})).await;
    let (york, howe) = ("America/New_York", "Australia/Lord_Howe");
    #[rustfmt::skip]
    let cases = [
        // Inside a gap: right after it, and once for several times.
        ("30 2 * * *", york, "2027-03-14T05:00:00Z", "2027-03-14T07:00:00Z 2027-03-15T06:30:00Z"),
        ("0,30 2,3 * * *", york, "2027-03-14T05:00:00Z", "2027-03-14T07:00:00Z 2027-03-14T07:30:00Z"),
        ("30 * * * *", york, "2027-03-14T06:00:00Z", "2027-03-14T06:30:00Z 2027-03-14T07:30:00Z"),
        // In an overlap: the first time round, with seconds too.
        ("45 1 * * *", howe, "2027-04-03T13:00:00Z", "2027-04-03T14:45:00Z 2027-04-04T15:15:00Z"),
        ("10 30 1 * * *", york, "2027-11-07T04:00:00Z", "2027-11-07T05:30:10Z 2027-11-08T06:30:10Z"),
        ("30 1 * * *", york, "2027-11-07T06:10:00Z", "2027-11-08T06:30:00Z"),
        ("@hourly", york, "2027-11-07T04:30:00Z", "2027-11-07T05:00:00Z 2027-11-07T06:00:00Z 2027-11-07T07:00:00Z"),
        // Samoa left out 30 December 2011.
        ("0 9 * * *", "Pacific/Apia", "2011-12-29T20:00:00Z", "2011-12-30T10:00:00Z 2011-12-30T19:00:00Z"),
        ("0 0 * * fri-SUN", "utc", "2027-01-14T00:00:00Z", "2027-01-15T00:00:00Z 2027-01-16T00:00:00Z 2027-01-17T00:00:00Z 2027-01-22T00:00:00Z"),
        ("0 0 */10 * 1", "UTC", "2027-01-01T00:00:00Z", "2027-01-11T00:00:00Z 2027-02-01T00:00:00Z"),
        ("0 0 29 2 ?", "UTC", "2027-01-01T00:00:00.5Z", "2028-02-29T00:00:00Z 2032-02-29T00:00:00Z"),
        ("0 0 L * *", "UTC", "2028-01-31T00:00:00Z", "2028-02-29T00:00:00Z 2028-03-31T00:00:00Z"),
        ("0 0 * * 5L,1#2", "UTC", "2027-01-01T00:00:00Z", "2027-01-11T00:00:00Z 2027-01-29T00:00:00Z"),
        ("0 0 13 * +5", "UTC", "2027-01-01T00:00:00Z", "2027-08-13T00:00:00Z"),
        (" @Weekly ", "UTC", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"),
    ];
    for (expr, zone, after, expected) in cases {
        let count = expected.split(' ').count();
        assert_eq!(next(&scene, expr, zone, after, count).await.join(" "), expected, "{expr} in {zone}");
    }
    let refused = [
        ("0 0 31 2 *", "never fire"),
        ("60 * * * *", "is no minute"),
        ("*/0 * * * *", "is no minute"),
        ("* * * * 8", "is no day of the week"),
        ("* 5-1 * * *", "is no hour"),
        ("1,,2 * * * *", "is no minute"),
        ("* * * *", "is no cron expression"),
        ("@reboot", "is no cron expression"),
    ];
    for (expr, complaint) in refused {
        assert_has(scene.cli(&["cron", "next", expr]).await.failure(), complaint);
    }
    assert_eq!(scene.cli(&["cron", "next", "@daily", "--tz", "Mars/Olympus"]).await.code, Some(2));
}

fn field(random: &mut fastrand::Rng, first: u32, last: u32, starred_steps: bool) -> String {
    let (from, step) = (random.u32(first..last), random.u32(2..=last / 2));
    let to = random.u32(from + 1..=last);
    match random.u8(..7) {
        0 | 1 => "*".into(),
        2 if starred_steps => format!("*/{step}"),
        2 | 3 => from.to_string(),
        4 => format!("{from},{to}"),
        5 => format!("{from}-{to}"),
        _ => format!("{from}-{to}/{step}"),
    }
}

/// Where the rules differ nothing is compared: `*/n` in a day field, and fixed times that a clock change touches.
#[tokio::test]
async fn random_expressions_agree_with_croner() {
    let scene = Scene::new(json!({})).await;
    let parser = CronParser::builder().seconds(Seconds::Optional).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let starts = [
        ("UTC", "2027-12-31T22:00:00Z"),
        ("Asia/Kathmandu", "2028-02-28T12:00:00Z"),
        ("America/New_York", "2027-03-14T06:00:00Z"),
        ("America/New_York", "2027-11-07T05:00:00Z"),
        ("Europe/Berlin", "2027-10-31T00:00:00Z"),
        ("America/Santiago", "2027-09-05T03:00:00Z"),
    ];
    let (mut random, mut compared) = (fastrand::Rng::with_seed(20_270_115), 0);
    for _ in 0..250 {
        let limits = [(0, 59, true), (0, 59, true), (0, 23, true), (1, 28, false), (1, 12, true), (0, 6, false)];
        let mut fields = limits.map(|(first, last, steps)| field(&mut random, first, last, steps));
        if random.bool() {
            fields[3..].fill("*".into());
        }
        let expr = fields[random.usize(..2)..].join(" ");
        let (name, start) = starts[random.usize(..starts.len())];
        let zone: Tz = name.parse().unwrap();
        let after = start.parse::<DateTime<Utc>>().unwrap() + chrono::TimeDelta::seconds(random.i64(-7200..3000));
        let stamp = |at: DateTime<Tz>| at.to_utc().to_rfc3339_opts(SecondsFormat::Secs, true);
        let ours = next(&scene, &expr, name, &stamp(after.with_timezone(&zone)), 20).await;
        let theirs = parser.parse(&expr).unwrap().iter_after(after.with_timezone(&zone));
        let offset = |at: DateTime<Tz>, hours: i64| {
            zone.timestamp_opt(at.timestamp() + hours * 3600, 0).unwrap().offset().to_string()
        };
        let is_fixed = !fields[1].starts_with('*') && !fields[2].starts_with('*');
        for (ours, theirs) in ours.iter().zip(theirs) {
            let both = [theirs, ours.parse::<DateTime<Utc>>().unwrap().with_timezone(&zone)];
            if is_fixed && both.iter().any(|&at| offset(at, -2) != offset(at, 2)) {
                break;
            }
            assert_eq!(*ours, stamp(theirs), "{expr:?} in {name} after {after}");
            compared += 1;
        }
    }
    assert!(compared > 4000, "{compared}");
}
