//! What `doctor --json` found.

use openclaw_tests::Ran;
use serde_json::Value;

#[derive(Debug)]
pub struct Report(Vec<Value>);

impl Report {
    /// Every report must give a fix for each fault, and an exit status that goes by its errors.
    #[track_caller]
    pub fn of(ran: Ran) -> Self {
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        let findings = report["findings"].as_array().unwrap().clone();
        for fault in findings.iter().filter(|it| it["severity"] == "error" || it["severity"] == "warning") {
            assert!(fault["fixHint"].as_str().is_some_and(|fix| !fix.is_empty()), "{fault}");
        }
        let is_ok = findings.iter().all(|finding| finding["severity"] != "error");
        assert_eq!((&report["ok"], ran.code), (&is_ok.into(), Some(i32::from(!is_ok))), "{ran:?}");
        Self(findings)
    }

    /// Returns the fix.
    #[track_caller]
    pub fn has(&self, severity: &str, check: &str, text: &str) -> &str {
        let says = |it: &&Value| it["message"].as_str().unwrap().contains(text);
        let found = self.0.iter().filter(|it| it["severity"] == severity && it["checkId"] == check).find(says);
        let found =
            found.unwrap_or_else(|| panic!("no {severity} of {check} says {text:?}: {:#}", Value::from(&self.0[..])));
        found["fixHint"].as_str().unwrap_or_default()
    }

    pub fn errors(&self) -> Vec<&str> {
        self.messages("error")
    }

    #[track_caller]
    pub fn is_clean(&self) -> &Self {
        assert_eq!([self.errors(), self.messages("warning")].concat(), [""; 0]);
        self
    }

    fn messages(&self, severity: &str) -> Vec<&str> {
        self.0.iter().filter(|it| it["severity"] == severity).map(|it| it["message"].as_str().unwrap()).collect()
    }
}
