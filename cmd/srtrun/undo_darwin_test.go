package main

func makeRandomChanges() { panic("only Linux has a journal") }
