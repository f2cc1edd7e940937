"""The Streamlit app. It draws what the store's queries return, and holds no SQL."""
