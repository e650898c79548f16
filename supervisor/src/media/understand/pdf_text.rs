//! The words of one page of a PDF. A page only places glyphs, so spaces and line breaks are told from how it moves.

use std::collections::BTreeMap;

use lopdf::{Document, Encoding, Object, ObjectId};

/// In thousandths of the font's size. Kerning moves less than this, and a space more.
const SPACE: f32 = 150.0;
/// In font sizes. Hardly a glyph is wider.
const WIDEST_GLYPH: f32 = 1.1;
const LIGATURES: [(char, &str); 5] = [('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

#[derive(Default)]
struct Writer {
    text: String,
    size: f32,
    /// How far the line's start was last put to the right and up, and how that scales the font.
    origin: (f32, f32),
    scale: f32,
    /// Glyphs since the line's start was last moved.
    shown: usize,
}

pub fn page_text(document: &Document, page: ObjectId) -> lopdf::Result<String> {
    let fonts = document.get_page_fonts(page)?.into_iter();
    let fonts: BTreeMap<_, _> =
        fonts.filter_map(|(name, font)| Some((name, font.get_font_encoding(document).ok()?))).collect();
    let (mut writer, mut font) = (Writer::default(), None);
    for operation in document.get_and_decode_page_content(page)?.operations {
        let operands = &operation.operands;
        let number = |at: usize| operands.get(at).and_then(|operand| operand.as_float().ok()).unwrap_or_default();
        match operation.operator.as_str() {
            "BT" => (writer.origin, writer.scale, writer.shown) = ((0.0, 0.0), 1.0, 0),
            "Tf" => {
                font = operands.first().and_then(|name| fonts.get(name.as_name().ok()?));
                writer.size = number(1).abs();
            }
            "Td" | "TD" => writer.move_by(number(0) * writer.scale, number(1) * writer.scale),
            "Tm" => {
                writer.scale = number(0).hypot(number(1));
                writer.move_by(number(4) - writer.origin.0, number(5) - writer.origin.1);
            }
            "Tj" | "TJ" => writer.show(font, operands),
            "'" | "\"" => {
                writer.part('\n');
                writer.show(font, &operands[operands.len().saturating_sub(1)..]);
            }
            "T*" | "ET" => writer.part('\n'),
            _ => {}
        }
    }
    Ok(LIGATURES.iter().fold(writer.text, |text, (ligature, letters)| text.replace(*ligature, letters)))
}

impl Writer {
    fn show(&mut self, font: Option<&Encoding>, operands: &[Object]) {
        for operand in operands {
            match operand {
                Object::Array(pieces) => self.show(font, pieces),
                Object::String(bytes, _) => {
                    let text = font.and_then(|font| Document::decode_text(font, bytes).ok()).unwrap_or_default();
                    self.shown += text.chars().count();
                    self.text += &text;
                }
                _ if operand.as_float().is_ok_and(|shift| shift < -SPACE) => self.part(' '),
                _ => {}
            }
        }
    }

    fn move_by(&mut self, right: f32, up: f32) {
        let size = self.size * self.scale;
        if up.abs() > size / 2.0 {
            self.part('\n');
        } else if right < 0.0 || right > self.shown as f32 * size * WIDEST_GLYPH {
            self.part(' ');
        }
        (self.origin, self.shown) = ((self.origin.0 + right, self.origin.1 + up), 0);
    }

    fn part(&mut self, by: char) {
        if !self.text.is_empty() && !self.text.ends_with(['\n', by]) {
            self.text.push(by);
        }
    }
}
