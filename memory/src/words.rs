//! The words of a note or a question. Chinese, Japanese and Korean are taken by characters and their pairs.

const MAX_TERMS: usize = 48;

const COMMON: &str = "a about again all also am an and any anything are as at be been but by can could d did do does \
for from had has have he her him his how i if in into is it its just know ll m me my no not of on or our please re \
recall remember remind s said say she should so some t tell than that the their them then there these they this \
those to us ve was we were what when where which who whom whose why will with would you your";
const COMMON_HAN: &str = "的了吗嗎呢吧啊是在我你他她它们們这這那哪什么麼怎何谁誰个個和与與也都就请請私";
const COMMON_KANA: &str = "です ます すか した まし でし たか ので のは には では とは てい いま いる って んで だっ った どこ どう どの \
どれ なに なん いつ だれ この その あの これ それ する して";

/// A word to look for, and how much it says about what is meant.
#[derive(Debug, PartialEq)]
pub struct Term {
    pub text: String,
    pub weight: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Han,
    Hiragana,
    Katakana,
    Hangul,
}

fn script(letter: char) -> Option<Script> {
    match letter {
        '々' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}' => Some(Script::Han),
        '\u{3041}'..='\u{3096}' => Some(Script::Hiragana),
        '\u{30a1}'..='\u{30fa}' | 'ー' | '\u{ff66}'..='\u{ff9f}' => Some(Script::Katakana),
        '\u{ac00}'..='\u{d7a3}' => Some(Script::Hangul),
        _ => None,
    }
}

pub fn is_unspaced(letter: char) -> bool {
    script(letter).is_some()
}

/// Full-width letters and digits as ordinary ones.
fn narrow(letter: char) -> char {
    match letter {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
        _ => letter,
    }
}

/// `text` as FTS5's tokenizer needs it, with spaces round every word.
pub fn spaced(text: &str) -> String {
    let (mut spaced, mut previous) = (String::with_capacity(text.len()), ' ');
    for letter in text.chars().map(narrow) {
        match script(letter) {
            None => spaced.push(letter),
            same if same == script(previous) => spaced.extend([' ', previous, letter, ' ', letter, ' ']),
            _ => spaced.extend([' ', letter, ' ']),
        }
        previous = letter;
    }
    spaced
}

/// What a question is about. Its common words count only if it has no others.
pub fn terms(question: &str) -> Vec<Term> {
    let question = spaced(question).to_lowercase();
    let is_accent = |letter| matches!(letter, '\u{300}'..='\u{36f}');
    let words = question.split(|letter: char| !letter.is_alphanumeric() && !is_accent(letter));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let all_common = words.iter().all(|word| weight(word) == 0.0);
    let mut terms: Vec<Term> = Vec::new();
    for word in words {
        let weight = if all_common { 1.0 } else { weight(word) };
        if weight > 0.0 && terms.len() < MAX_TERMS && terms.iter().all(|term| term.text != word) {
            terms.push(Term { text: word.to_owned(), weight });
        }
    }
    terms
}

fn weight(word: &str) -> f32 {
    let listed = |list: &str| list.split(' ').any(|common| common == word);
    let is_pair = word.chars().count() == 2;
    match word.chars().next().and_then(script) {
        None if listed(COMMON) => 0.0,
        None => 1.0,
        Some(Script::Han) if word.chars().all(|letter| COMMON_HAN.contains(letter)) => 0.0,
        Some(Script::Han) if !is_pair || word.chars().any(|letter| COMMON_HAN.contains(letter)) => 0.4,
        Some(Script::Hangul) if !is_pair => 0.1,
        Some(Script::Hiragana | Script::Katakana) if !is_pair || listed(COMMON_KANA) => 0.0,
        // Mostly grammar, but some words are written so.
        Some(Script::Hiragana) => 0.3,
        Some(Script::Han | Script::Katakana | Script::Hangul) => 1.0,
    }
}
