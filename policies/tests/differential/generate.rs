//! Shell strings over the stubs `good`, `fine` and `evil`: first well formed, then damaged.

use fastrand::Rng;

/// In a form, `§S` is a script, `§C` a command, `§W` a word, `§N` a stub's name and `§T` text that may be anything.
/// `§Q` is a script in single quotes, `§D` a sed command and `§A` an awk statement.
#[rustfmt::skip]
const SCRIPTS: &[&str] = &[
    "§C", "§C", "§C", "§C", "§C; §S", "§C && §S", "§C || §S", "§C | §C", "§C & §S", "§C\n§S", "§C # §T\n§S", "! §C",
    "§C \\\n && §C", "§C |& §C", "time §C", "v=§W; §S", "v=§W && §S", "n=1; §S",
    "§N <<E\n§T\nE\n§S", "§N <<'E'\n§T\n§T\nE\n§S", "§N <<-E; §C\n\t§T\n\tE", "§N <<\\E <<F | §C\n§T\nE\n§T\nF",
];

#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "§N", "§N", "§N §W", "§N §W", "§N §W", "§N §W §W", "§N §W §W", "echo §W", "echo §W §W", "cat §W", "§W §W",
    "(§S)", "{ §S\n}", "if §C; then §S\nelse §C; fi", "for v in §W §W; do §S\ndone", "case §W in §W|*) §S\n;; esac",
    "§N 2>&1", "§N >/dev/null §W", "§N > §W", "§N >&§W", "§N <<< §W", "§N < §W", "LANG=§W §N", "[[ §W == §W ]]",
    "[[ §W -eq 1 ]]", "[ §W = §W ]", "test §W §W", "printf §W §W", "read -r §W", "export §W", "cd §W",
    "env §N §W", "env -u §W §N", "env §W §N", "nice -n 1 §N", "command §N", "exec §N", "eval §Q", "bash -c §Q", "sh -c §Q",
    "bash -c §W §W", "echo §W | xargs §N", "echo evil | xargs -I§W env §W", "find . -maxdepth 0 -exec §N §W {} \\;",
    "find . -maxdepth 0 §W §W \\;", "echo evil | sed §W", "echo evil | sed -n -e §W", "echo evil | awk §W",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "a", "b.txt", "evil", "good", "-x", "1", "§W§W", "'§T'", "\"§T\"", "$'§T'", "\\;", "a\\ evil", "a#b", "\"$(§S)\"",
    "$(§S)", "`§N`", "\"`§N a`\"", "<(§S)", "$v", "\"$v\"", "${v:-§W}", "\"${v%§W}\"", "$name", "\"$option\"", "$((n + 1))",
    "$((v))", "$((bomb))", "${bomb@P}", "${!bomb}", "$bomb", "\"$bomb\"", "-v", "{§W,§W}", "{1..2}", "*", "./*", "~", "{}",
    "\"$(cat <<'E'\n§T\nE\n)\"", "-exec", "'§D'", "'{§A}'",
];

#[rustfmt::skip]
const SED: &[&str] = &[
    "p", "s/e/e/", "e", "s/v/v/e", "s/[/]/e/", "s/[^/]*/evil/", "s,x,y,w out", "1a e", "1i\\\ne", ":a", "t;§D", "/e/{§D}",
    "\\,e,!§D", "y/e/e/", "#§D", "s|[[:digit:]]|e|g", "r e", "1,$ §D", "§D\n§D",
];

const SED_SCRAPS: &[&str] =
    &["e", ";e", "\ne", "/", "/e", "\\", "[", "]", "[:", "#", "{", "}", ";", " ", "\n", "a", "w"];

#[rustfmt::skip]
const AWK: &[&str] = &[
    "print", "x = $1 / 2", "system($0)", "print | $0", "$0 | getline", "print \"|\"", "x = /a|\"/", "if (1) /\"/", "x = (1) / 2",
    "x++ / 2", "x = /[/]/", "x = length / 2", "x = \"/\\\"#\"", "print (1 > 2)", "print > \"out\"", "§A # \"\n§A", "§A; §A",
];

const AWK_SCRAPS: &[&str] =
    &["/", "\"", "\\", "\\\n", "#", "\n", "[", "]", "(", ")", "|", "1", " ", ";", "++", "=", "$"];

/// What tells code from data.
#[rustfmt::skip]
const SCRAPS: &[&str] = &[
    "evil", " evil ", "; evil; ", "\nevil\n", "$(evil)", "`evil`", "good", "a", " ", "\t", "\n", "\r", "\\", "\\\n", "\\\\",
    "'", "\"", "`", "$", "$(", "${", "$'", "(", ")", "{", "}", "[", "]", "#", " #", ";", "&", "|", "<", ">", "<<E", "E", "\nE\n",
    "!", "=", "-", ",", "/", "é", "\u{a0}",
];

const NAMES: &[&str] = &["good", "good", "good", "fine", "fine", "fine", "'good'", "fi\\ne", "go\\\nod", "evil"];

pub fn shell_string(rng: &mut Rng) -> String {
    match rng.u8(..8) {
        0 => format!("echo evil | sed '{}'", damaged("§D;§D", SED_SCRAPS, rng)),
        1 => format!("echo evil | awk '{}'", damaged("{§A; §A}", AWK_SCRAPS, rng)),
        _ => damaged("§S", SCRAPS, rng),
    }
}

fn damaged(form: &str, scraps: &[&str], rng: &mut Rng) -> String {
    let depth = rng.usize(..3);
    let mut text = fill(form, rng, depth);
    for _ in 0..rng.usize(0..3) {
        let at = text.floor_char_boundary(rng.usize(..=text.len()));
        if at < text.len() && rng.u8(..4) == 0 {
            text.remove(at);
        } else {
            text.insert_str(at, scraps[rng.usize(..scraps.len())]);
        }
    }
    text
}

fn fill(form: &str, rng: &mut Rng, depth: usize) -> String {
    let mut pieces = form.split('§');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        // The first two forms of each list are the simplest.
        let mut pick = |forms: &[&str]| {
            let form = forms[rng.usize(..if depth > 4 { 2 } else { forms.len() })];
            fill(form, rng, depth + 1)
        };
        text += &match &piece[..1] {
            "S" => pick(SCRIPTS),
            "C" => pick(COMMANDS),
            "W" => pick(WORDS),
            "N" => pick(NAMES),
            "D" => pick(SED),
            "A" => pick(AWK),
            "Q" => format!("'{}'", pick(SCRIPTS).replace('\'', r"'\''")),
            _ => pick(SCRAPS) + &pick(SCRAPS) + &pick(SCRAPS),
        };
        text += &piece[1..];
    }
    text
}
