//! Following the operators that place text (ISO 32000-1, 9.3 and 9.4), to find the gaps between words and lines.

use alloc::{rc::Rc, string::String, vec::Vec};

use lopdf::Object;

use super::{STREAM_BYTES, font::Font};

/// In sizes of the font. A space is about a quarter, and kerning is less.
const WORD_GAP: f32 = 0.14;
/// A subscript moves by less.
const LINE_GAP: f32 = 0.6;
const SAVED_STATES: usize = 256;

#[derive(Clone, Copy)]
struct Matrix([f32; 6]);

impl Default for Matrix {
    fn default() -> Self {
        Self::moving(0.0, 0.0)
    }
}

impl Matrix {
    fn moving(x: f32, y: f32) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y])
    }

    fn then(self, Self([a, b, c, d, e, f]): Self) -> Self {
        let [p, q, r, s, x, y] = self.0;
        Self([
            p * a + q * c,
            p * b + q * d,
            r * a + s * c,
            r * b + s * d,
            x * a + y * c + e,
            x * b + y * d + f,
        ])
    }
}

/// What `q` saves and `Q` brings back.
#[derive(Clone, Default)]
struct State<'a> {
    to_page: Matrix,
    font: Option<Rc<Font<'a>>>,
    size: f32,
    leading: f32,
    character_spacing: f32,
    word_spacing: f32,
    /// The horizontal scale, less 1.
    stretch: f32,
}

#[derive(Default)]
pub struct Pen<'a> {
    state: State<'a>,
    saved: Vec<State<'a>>,
    line_start: Matrix,
    position: Matrix,
    /// Where on the page the last text ended.
    last_end: Option<[f32; 2]>,
    text: String,
    pub has_lost_text: bool,
}

impl<'a> Pen<'a> {
    pub fn length(&self) -> usize {
        self.text.len()
    }

    pub fn finish(mut self) -> String {
        self.end_line();
        self.text
    }

    pub fn set_font(&mut self, font: Option<Rc<Font<'a>>>, size: f32) {
        (self.state.font, self.state.size) = (font, size);
    }

    pub fn obey(&mut self, operator: &str, operands: &[Object]) {
        let numbers = Vec::from_iter(operands.iter().map_while(|operand| operand.as_float().ok()));
        match (operator, numbers.as_slice()) {
            ("q", _) if self.saved.len() < SAVED_STATES => self.saved.push(self.state.clone()),
            ("Q", _) => self.state = self.saved.pop().unwrap_or_else(|| self.state.clone()),
            ("cm", &[a, b, c, d, e, f]) => {
                self.state.to_page = Matrix([a, b, c, d, e, f]).then(self.state.to_page)
            }
            ("BT", _) => self.start_line(Matrix::default()),
            ("Tm", &[a, b, c, d, e, f]) => self.start_line(Matrix([a, b, c, d, e, f])),
            ("Td", &[x, y]) => self.move_line(x, y),
            ("TD", &[x, y]) => {
                self.state.leading = -y;
                self.move_line(x, y);
            }
            ("T*" | "'" | "\"", _) => self.move_line(0.0, -self.state.leading),
            ("TL", &[leading]) => self.state.leading = leading,
            ("Tc", &[spacing]) => self.state.character_spacing = spacing,
            ("Tw", &[spacing]) => self.state.word_spacing = spacing,
            ("Tz", &[percent]) => self.state.stretch = percent / 100.0 - 1.0,
            _ => {}
        }
        match (operator, operands.last()) {
            ("Tj" | "'" | "\"", Some(Object::String(codes, _))) => self.show(codes),
            ("TJ", Some(Object::Array(parts))) => {
                for part in parts {
                    match part {
                        Object::String(codes, _) => self.show(codes),
                        back => self.advance(-back.as_float().unwrap_or(0.0) / 1000.0 * self.state.size),
                    }
                }
            }
            _ => {}
        }
    }

    fn start_line(&mut self, at: Matrix) {
        (self.line_start, self.position) = (at, at);
    }

    fn move_line(&mut self, x: f32, y: f32) {
        self.start_line(Matrix::moving(x, y).then(self.line_start));
    }

    fn advance(&mut self, distance: f32) {
        self.position = Matrix::moving(distance * (1.0 + self.state.stretch), 0.0).then(self.position);
    }

    fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end().len());
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    /// Adds the space or the newline that the way from the last text stands for.
    fn separate(&mut self) {
        let Some([last_x, last_y]) = self.last_end else { return };
        let [a, b, c, d, x, y] = self.position.then(self.state.to_page).0;
        let size = (self.state.size * a.hypot(b) * c.hypot(d)).abs();
        let (along, across) = ((x - last_x) * a + (y - last_y) * b, (y - last_y) * a - (x - last_x) * b);
        if across.abs() > LINE_GAP * size {
            self.end_line();
        } else if !(-size..=WORD_GAP * size).contains(&along) && !self.text.ends_with(char::is_whitespace) {
            self.text.push(' ');
        }
    }

    fn show(&mut self, codes: &[u8]) {
        let Some(font) = self.state.font.clone() else { return self.has_lost_text = true };
        self.separate();
        // One code may stand for a long text.
        for codes in codes.chunks(4096) {
            match Some(codes).filter(|_| self.text.len() < STREAM_BYTES).and_then(|codes| font.decode(codes))
            {
                Some(text) => self.text += &text,
                None => self.has_lost_text = true,
            }
        }
        let State { size, character_spacing, word_spacing, .. } = self.state;
        let width = |code: &[u8]| {
            font.width(code) * size + character_spacing + if code == b" " { word_spacing } else { 0.0 }
        };
        self.advance(codes.chunks(font.code_bytes).map(width).sum());
        let [.., x, y] = self.position.then(self.state.to_page).0;
        self.last_end = Some([x, y]);
    }
}
