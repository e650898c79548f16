//! Prometheus's text format.

use std::sync::Arc;

use anyhow::Result;

use super::catalogue::{BUCKETS, Kind, Metric};
use super::registry::{Labels, Series};
use crate::app::App;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub async fn page(app: &Arc<App>) -> Result<String> {
    let mut page = String::new();
    for (Metric { name, kind, help, .. }, all) in &super::read(app).await?.0 {
        let word = match kind {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
            Kind::Durations => "histogram",
        };
        page += &format!("# HELP {name} {help}\n# TYPE {name} {word}\n");
        for (labels, series) in all {
            page += &if *kind == Kind::Durations {
                histogram(name, labels, series)
            } else {
                line(name, labels, series.sum)
            };
        }
    }
    Ok(page)
}

fn histogram(name: &str, labels: &Labels, series: &Series) -> String {
    let (mut lines, mut total) = (String::new(), 0.0);
    for (bound, count) in BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]).zip(series.counts) {
        total += count as f64;
        lines += &line(&format!("{name}_bucket"), &[&labels[..], &[("le", bound)]].concat(), total);
    }
    lines + &line(&format!("{name}_sum"), labels, series.sum) + &line(&format!("{name}_count"), labels, total)
}

fn line(name: &str, labels: &[(&str, String)], value: f64) -> String {
    let pair = |(label, text): &(&str, String)| {
        format!("{label}=\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    match labels.iter().map(pair).collect::<Vec<_>>().join(",") {
        pairs if pairs.is_empty() => format!("{name} {value}\n"),
        pairs => format!("{name}{{{pairs}}} {value}\n"),
    }
}
