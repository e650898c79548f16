//! The library's warnings, on stderr.

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Stderr;

pub fn start() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

impl Log for Stderr {
    fn enabled(&self, about: &Metadata) -> bool {
        about.level() <= Level::Warn
    }

    fn log(&self, record: &Record) {
        eprintln!("{}", without_secrets(&record.args().to_string()));
    }

    fn flush(&self) {}
}

/// The library quotes media addresses, whose query holds a token, and whole stanzas.
pub fn without_secrets(text: &str) -> String {
    let words = text.split(['<', '\n']).next().unwrap_or_default().split(' ');
    words.map(|word| word.split('?').next().unwrap_or_default()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn tokens_and_stanzas_stay_out() {
        let said =
            "Failed from URL https://media.test/v/1?auth=dummy&token=dummy: 500. <failure appeal_token=\"dummy\"/>";
        assert_eq!(super::without_secrets(said), "Failed from URL https://media.test/v/1 500. ");
    }
}
