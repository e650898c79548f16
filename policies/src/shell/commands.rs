//! Lists, pipelines and compound commands.

use super::reader::{Reader, Result, ends_word};
use super::{Chain, Command, Dialect, Form, Part, Piece, Pipeline, Script, Word, is_name, is_name_char};

const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];
const INCOMPLETE: &str = "an incomplete or unsupported construct";

impl Reader<'_> {
    /// Reads commands up to the end of the text or whatever closes the enclosing construct.
    pub fn script(&mut self) -> Result<Script> {
        let mut script = Vec::new();
        loop {
            self.skip_lines()?;
            if self.at_closer() {
                return Ok(script);
            }
            let pipelines = self.chain()?;
            let background = self.eat("&");
            script.push(Chain { pipelines, background });
            if !background && !self.at_closer() && !self.eat(";") && self.peek() != Some('\n') {
                return Err(self.refusal(INCOMPLETE));
            }
        }
    }

    fn at_closer(&mut self) -> bool {
        if matches!(self.peek(), None | Some(')')) || self.sees(";;") || self.sees(";&") {
            return true;
        }
        let start = self.at;
        let closed = CLOSERS.iter().any(|closer| self.eat_keyword(closer));
        self.at = start;
        closed
    }

    fn chain(&mut self) -> Result<Vec<Pipeline>> {
        let mut pipelines = vec![self.pipeline(false)?];
        loop {
            let after_or = self.eat("||");
            if !after_or && !self.eat("&&") {
                return Ok(pipelines);
            }
            self.skip_lines()?;
            pipelines.push(self.pipeline(after_or)?);
        }
    }

    fn pipeline(&mut self, after_or: bool) -> Result<Pipeline> {
        let mut negated = false;
        loop {
            let start = self.at;
            if self.eat_keyword("!") {
                negated = true;
            } else if self.dialect == Dialect::Bash && self.eat_keyword("time") {
                // The grammar takes `time` for a command.
                self.names.push(start);
                self.skip_blanks();
                self.eat_keyword("-p");
            } else {
                break;
            }
            self.skip_blanks();
        }
        let mut stages = vec![self.command()?];
        while !self.sees("||") && self.eat("|") {
            if self.eat("&") {
                self.bash_only()?;
            }
            self.skip_lines()?;
            stages.push(self.command()?);
        }
        Ok(Pipeline { after_or, negated, stages })
    }

    fn command(&mut self) -> Result<Command> {
        if self.at_closer() || self.eat_keyword("!") || self.eat_keyword("select") || self.eat_keyword("coproc") {
            return Err(self.refusal(INCOMPLETE));
        }
        let Some(form) = self.compound()? else { return self.simple() };
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks();
        }
        Ok(Command { form, redirects })
    }

    fn compound(&mut self) -> Result<Option<Form>> {
        let start = self.at;
        let form = if self.sees("((") {
            return Err(self.refusal("arithmetic, which evaluates the contents of variables"));
        } else if self.eat("(") {
            let script = self.nested(Self::script)?;
            let closed = self.eat(")");
            self.require(closed, INCOMPLETE)?;
            Form::Subshell(script)
        } else if self.eat_keyword("{") {
            Form::Group(self.until("}")?)
        } else if self.eat_keyword("if") {
            self.conditional()?
        } else if self.eat_keyword("case") {
            self.case()?
        } else if self.eat_keyword("while") || self.eat_keyword("until") {
            Form::Loop { each: None, parts: vec![self.until("do")?, self.until("done")?] }
        } else if self.eat_keyword("for") {
            self.for_each()?
        } else if self.eat_keyword("[[") {
            self.names.push(start);
            self.test()?
        } else if self.eat_keyword("function") {
            self.skip_blanks();
            let name = self.required_word()?.source;
            self.skip_blanks();
            self.eat("()");
            self.function(name)?
        } else {
            return Ok(None);
        };
        Ok(Some(form))
    }

    fn until(&mut self, closer: &str) -> Result<Script> {
        let script = self.nested(Self::script)?;
        self.expect(closer)?;
        Ok(script)
    }

    fn expect(&mut self, keyword: &str) -> Result<()> {
        self.skip_lines()?;
        let found = self.eat_keyword(keyword);
        self.require(found, INCOMPLETE)
    }

    fn conditional(&mut self) -> Result<Form> {
        let mut parts = vec![self.until("then")?, self.nested(Self::script)?];
        while self.eat_keyword("elif") {
            parts.extend([self.until("then")?, self.nested(Self::script)?]);
        }
        if self.eat_keyword("else") {
            parts.push(self.nested(Self::script)?);
        }
        self.expect("fi")?;
        Ok(Form::Branches { words: Vec::new(), parts })
    }

    fn case(&mut self) -> Result<Form> {
        self.skip_blanks();
        let (mut words, mut parts) = (vec![self.required_word()?], Vec::new());
        self.expect("in")?;
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Form::Branches { words, parts });
            }
            self.eat("(");
            loop {
                self.skip_blanks();
                words.push(self.required_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            let closed = self.eat(")");
            self.require(closed, INCOMPLETE)?;
            parts.push(self.nested(Self::script)?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                self.expect("esac")?;
                return Ok(Form::Branches { words, parts });
            }
        }
    }

    fn for_each(&mut self) -> Result<Form> {
        self.skip_blanks();
        let name = self.take_while(|c| !ends_word(c));
        self.require(is_name(&name), "a `for` that is not of the form `for NAME in WORDS`")?;
        self.expect("in")?;
        let mut values = Vec::new();
        self.skip_blanks();
        while let Some(word) = self.word()? {
            values.push(word);
            self.skip_blanks();
        }
        self.eat(";");
        self.expect("do")?;
        Ok(Form::Loop { each: Some((name, values)), parts: vec![self.until("done")?] })
    }

    fn test(&mut self) -> Result<Form> {
        self.bash_only()?;
        let mut words: Vec<Word> = Vec::new();
        loop {
            while self.take_if(|c| c == ' ' || c == '\t').is_some() {}
            if self.eat_keyword("]]") {
                return Ok(Form::Test(words));
            }
            if self.eat("&& ")
                || self.eat("|| ")
                || self.eat("( ")
                || self.eat(") ")
                || self.eat("< ")
                || self.eat("> ")
            {
                continue;
            }
            // Next to a word, `(` and `|` belong to a pattern or a regular expression, which bash reads by other rules.
            let is_comment = self.peek() == Some('#');
            words.push(self.required_word()?);
            let is_apart = matches!(self.peek(), Some(' ' | '\t'));
            self.require(is_apart && !is_comment, "a pattern in `[[ ]]` that is better put in quotes")?;
            if words.last().is_some_and(|word| word.source == "=~") {
                self.skip_blanks();
                let is_plain = self.peek().is_some_and(|c| !ends_word(c));
                self.require(is_plain, "a pattern in `[[ ]]` that is better put in quotes")?;
            }
        }
    }

    fn function(&mut self, name: String) -> Result<Form> {
        self.skip_lines()?;
        Ok(Form::Function { name, body: Box::new(self.nested(Self::command)?) })
    }

    fn simple(&mut self) -> Result<Command> {
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::<Word>::new(), Vec::new());
        loop {
            self.skip_blanks();
            let start = self.at;
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if words.is_empty()
                && let Some(assignment) = self.assignment()?
            {
                assignments.push(assignment);
            } else if let Some(word) = self.word()? {
                if words.is_empty() {
                    self.names.push(start);
                    let is_element =
                        word.source.replace("\\\n", "").split_once('[').is_some_and(|(name, _)| is_name(name));
                    self.require(!is_element, "an array, whose subscripts are evaluated")?;
                } else if words[0].source != "[" && matches!(word.source.as_str(), "==" | "=~") {
                    // The grammar expects a pattern next, in any command.
                    self.masks.push((start..self.at, b'_'));
                }
                words.push(word);
            } else {
                break;
            }
        }
        if let ([name], [], []) = (&words[..], &assignments[..], &redirects[..])
            && self.eat("()")
        {
            return Ok(Command { form: self.function(name.source.clone())?, redirects });
        }
        self.require(!(words.is_empty() && assignments.is_empty() && redirects.is_empty()), INCOMPLETE)?;
        Ok(Command { form: Form::Simple { assignments, words }, redirects })
    }

    fn assignment(&mut self) -> Result<Option<(String, Word)>> {
        let target = self.attempt(|reader| {
            let name = reader.take_while(is_name_char);
            let appends = reader.eat("+");
            (is_name(&name) && reader.eat("=")).then_some((name, appends))
        });
        let Some((name, appends)) = target else { return Ok(None) };
        let mut value = self.word()?.unwrap_or_default();
        if appends {
            self.bash_only()?;
            value.parts.insert(0, Part { piece: Piece::Derived, quoted: true });
        }
        Ok(Some((name, value)))
    }
}
