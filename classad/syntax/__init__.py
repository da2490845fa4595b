"""Text to trees and back: the lexer, the grammar, the nodes and the printer."""
