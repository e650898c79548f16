//! Scores every chunk by meaning and by words, and picks the best.

use std::collections::HashSet;

use chrono::{NaiveDate, NaiveTime};
use rusqlite::{Result, params};
use serde::Serialize;

use super::scan::Row;
use super::{Index, Vector, snippet};
use crate::words::{self, Term};
use crate::{Kind, Ranking};

/// Only this many get the costly BM25.
const FINALISTS: usize = 200;
/// With no `minScore`, a chunk needs this cosine, or this share of the best match by words.
const EVIDENCE: f32 = 0.35;
/// The part of the keyword score that BM25 decides. The rest is for having the question's words at all.
const BM25_SHARE: f32 = 0.3;

pub struct Question {
    pub text: String,
    pub vector: Option<Vector>,
    pub kind: Option<Kind>,
    pub ranking: Ranking,
    pub today: NaiveDate,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    /// From 0 to 1.
    pub score: f64,
    pub snippet: String,
    pub source: Kind,
}

struct Candidate<'a> {
    row: &'a Row,
    cosine: Option<f32>,
    keywords: f32,
    /// What is left of it at its age.
    freshness: f32,
}

impl Candidate<'_> {
    fn relevance(&self, vector_weight: f32) -> f32 {
        let blend = |cosine: f32| vector_weight * cosine.clamp(0.0, 1.0) + (1.0 - vector_weight) * self.keywords;
        self.cosine.map_or(self.keywords, blend)
    }

    fn score(&self, vector_weight: f32) -> f32 {
        self.relevance(vector_weight) * self.freshness
    }
}

pub fn day(date: NaiveDate) -> i32 {
    (date.and_time(NaiveTime::MIN).and_utc().timestamp() / 86_400) as i32
}

impl Index {
    pub fn search(&mut self, question: &Question) -> Result<Vec<Hit>> {
        self.scan.catch_up(&self.db, self.model.as_deref())?;
        let Ranking { max_results, min_score, vector_weight, mmr_lambda, half_life_days } = question.ranking;
        let terms = words::terms(&question.text);
        let (cosines, coverage) = self.scan.cosines_while(question.vector.as_ref(), || self.coverage(&terms));
        let coverage = coverage?;
        let rows = || {
            let wanted = |row: &Row| question.kind.is_none_or(|kind| row.is_session == (kind == Kind::Sessions));
            let measures = coverage.iter().copied().zip(cosines.iter().copied());
            self.scan.rows.iter().zip(measures).filter(move |(row, _)| wanted(row))
        };
        let best = rows().fold(f32::MIN_POSITIVE, |best, (_, (share, _))| best.max(share));
        // Alone, keywords are measured against the best match, as a question has words that its answer lacks.
        let scale = if question.vector.is_some() { 1.0 } else { best };
        let is_enough = |it: &Candidate| match min_score {
            Some(least) => it.relevance(vector_weight) >= least.max(f32::MIN_POSITIVE),
            None => it.cosine.is_some_and(|cosine| cosine >= EVIDENCE) || it.keywords * scale / best >= EVIDENCE,
        };
        let today = day(question.today);
        let candidates = rows().map(|(row, (share, cosine))| Candidate {
            row,
            cosine,
            keywords: share / scale,
            freshness: (half_life_days.zip(row.day))
                .map_or(1.0, |(half_life, day)| (-(today.saturating_sub(day).max(0) as f32) / half_life).exp2()),
        });
        let mut finalists: Vec<_> = candidates.filter(is_enough).collect();
        let best_first = |a: &Candidate, b: &Candidate| {
            b.score(vector_weight).total_cmp(&a.score(vector_weight)).then(b.row.id.cmp(&a.row.id))
        };
        if finalists.len() > FINALISTS {
            finalists.select_nth_unstable_by(FINALISTS, best_first);
            finalists.truncate(FINALISTS);
        }
        self.refine(&terms, &mut finalists)?;
        finalists.retain(|it| min_score.is_none() || is_enough(it));
        finalists.sort_unstable_by(best_first);

        let looked_at = finalists.iter().take(max_results * if mmr_lambda.is_some() { 4 } else { 2 });
        let mut hits = looked_at.map(|it| self.hit(it.row, it.score(vector_weight))).collect::<Result<Vec<_>>>()?;
        if let Some(lambda) = mmr_lambda {
            hits = diversify(hits, lambda, max_results * 2);
        }
        Ok(snippet::shorten(hits, &terms, max_results))
    }

    /// For each row, the share of the question that it has, with rare words counting for more.
    fn coverage(&self, terms: &[Term]) -> Result<Vec<f32>> {
        let rows = &self.scan.rows;
        let (mut coverage, mut whole) = (vec![0.0; rows.len()], f32::MIN_POSITIVE);
        let mut having = self.db.prepare_cached("SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid")?;
        for term in terms {
            let ids = having.query_map([phrase(term)], |row| row.get(0))?.collect::<Result<Vec<i64>>>()?;
            let rarity = (1.0 + (rows.len().saturating_sub(ids.len()) as f32 + 0.5) / (ids.len() as f32 + 0.5)).ln();
            // A word that no note has would otherwise outweigh those that they do.
            let weight = term.weight * if ids.is_empty() { rarity / 4.0 } else { rarity };
            whole += weight;
            let mut ids = ids.into_iter().peekable();
            for (row, share) in rows.iter().zip(&mut coverage) {
                while let Some(id) = ids.next_if(|id| *id <= row.id) {
                    *share += if id == row.id { weight } else { 0.0 };
                }
            }
        }
        coverage.iter_mut().for_each(|share| *share /= whole);
        Ok(coverage)
    }

    /// Among chunks with the same words, prefers the one that is more about them.
    fn refine(&self, terms: &[Term], finalists: &mut [Candidate]) -> Result<()> {
        let ids: Vec<_> = finalists.iter().filter(|it| it.keywords > 0.0).map(|it| it.row.id).collect();
        if ids.len() < 2 {
            return Ok(());
        }
        // With the plus sign FTS5 reads its lists once, and not once for each id.
        let sql =
            "SELECT rowid, -bm25(words) FROM words WHERE words MATCH ? AND +rowid IN (SELECT value FROM json_each(?))";
        let any = terms.iter().map(phrase).collect::<Vec<_>>().join(" OR ");
        let scores: Vec<(i64, f32)> = (self.db.prepare_cached(sql)?)
            .query_map(params![any, serde_json::json!(ids)], |row| row.try_into())?
            .collect::<Result<_>>()?;
        let best = scores.iter().fold(f32::MIN_POSITIVE, |best, (_, score)| best.max(*score));
        for (id, score) in scores {
            if let Some(finalist) = finalists.iter_mut().find(|it| it.row.id == id) {
                finalist.keywords *= 1.0 - BM25_SHARE + BM25_SHARE * score / best;
            }
        }
        Ok(())
    }

    /// With the whole chunk as its snippet.
    fn hit(&self, row: &Row, score: f32) -> Result<Hit> {
        let sql = "SELECT path, first_line, last_line, text FROM chunks JOIN documents ON documents.id = document
            WHERE chunks.id = ?";
        let (path, start_line, end_line, snippet) =
            self.db.prepare_cached(sql)?.query_row([row.id], |row| row.try_into())?;
        let source = if row.is_session { Kind::Sessions } else { Kind::Memory };
        Ok(Hit { path, start_line, end_line, score: (f64::from(score) * 1e4).round() / 1e4, snippet, source })
    }
}

/// A term holds no quote, so it stays text.
fn phrase(term: &Term) -> String {
    format!("\"{}\"", term.text)
}

/// Maximal marginal relevance: each pick is marked down for the words that it shares with an earlier one.
fn diversify(hits: Vec<Hit>, lambda: f32, count: usize) -> Vec<Hit> {
    let words_of = |hit: &Hit| -> HashSet<String> {
        words::spaced(&hit.snippet).to_lowercase().split(|it: char| !it.is_alphanumeric()).map(Into::into).collect()
    };
    let mut left: Vec<_> = hits.into_iter().map(|hit| (words_of(&hit), 0.0_f32, hit)).collect();
    let worth = |(_, likeness, hit): &(_, f32, Hit)| lambda * hit.score as f32 - (1.0 - lambda) * likeness;
    let mut picked = Vec::new();
    while picked.len() < count
        && let Some(at) = (0..left.len()).rev().max_by(|&a, &b| worth(&left[a]).total_cmp(&worth(&left[b])))
    {
        let (words, _, hit) = left.remove(at);
        for (other, likeness, _) in &mut left {
            let shared = words.intersection(other).count();
            *likeness = likeness.max(shared as f32 / (words.len() + other.len() - shared) as f32);
        }
        picked.push(hit);
    }
    picked
}
