//! What tantivy keeps of a passage: its terms with their counts, and four numbers.

use tantivy::{
    schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
    tokenizer::{Token, TokenStream, Tokenizer},
};

pub const TERMS: Field = Field::from_field_id(0);
pub const KEY: Field = Field::from_field_id(1);

/// In the order of their fields, which follow [`TERMS`].
pub const NUMBERS: [&str; 4] = ["key", "offset", "length", "line"];

pub const TOKENIZER: &str = "given";

pub fn schema() -> Schema {
    let mut schema = Schema::builder();
    let indexing =
        TextFieldIndexing::default().set_tokenizer(TOKENIZER).set_index_option(IndexRecordOption::WithFreqs);
    schema.add_text_field("terms", TextOptions::default().set_indexing_options(indexing));
    schema.add_u64_field(NUMBERS[0], FAST | INDEXED);
    for name in &NUMBERS[1..] {
        schema.add_u64_field(name, FAST);
    }
    schema.build()
}

/// Hands over the terms that the engine made. tantivy's own whitespace tokenizer decodes every character.
#[derive(Clone, Default)]
pub struct GivenTerms(Token);

pub struct Terms<'a> {
    rest: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for GivenTerms {
    type TokenStream<'a> = Terms<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Terms<'a> {
        self.0.reset();
        Terms { rest: text, token: &mut self.0 }
    }
}

impl TokenStream for Terms<'_> {
    fn advance(&mut self) -> bool {
        let Some(length) = self.rest.bytes().position(|byte| byte == b' ') else { return false };
        self.token.text.clear();
        self.token.text.push_str(&self.rest[..length]);
        self.token.position = self.token.position.wrapping_add(1);
        self.rest = &self.rest[length + 1..];
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
